"""Forwarding on one core: railfab-switch beside OVS-DPDK and testpmd, on the same rig."""
import os
import subprocess

import rig

OVS_DAEMON = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
OVS_SCHEMA = "/usr/share/openvswitch/vswitch.ovsschema"
# Longer than the 1,024 flows take to come round, so that each stays in its flowlet.
LONG_GAP_PS = 10**9


def program(flowlet_gap_ps):
    """A leaf with one port in and four up. PFC, ECN and the shared buffer are on by default."""
    ports = [{"device": "net_pcap0", "rate_bps": "400Gbps"}]
    ports += [{"device": f"net_null{n}", "rate_bps": "400Gbps"} for n in range(rig.OUTPUTS)]
    return {"name": "leaf0", "node": 0, "policy": "flowlet", "ports": ports,
            "parameters": {"flowlet_gap": flowlet_gap_ps},
            "groups": [[{"port": 0}], [{"port": n + 1} for n in range(rig.OUTPUTS)]],
            "routes": [{"prefix": "10.1.0.0/16", "group": 0},
                       {"prefix": "10.2.0.0/16", "group": 1}]}


def railfab(binaries, folder, capture, seconds, flowlet_gap_ps=LONG_GAP_PS):
    devices = [rig.input_device(capture), *map(rig.output_device, range(rig.OUTPUTS))]
    command = [binaries / "railfab-switch", *rig.eal_options(512), "-l", rig.forwarding_cpu(),
               *(f"--vdev={device}" for device in devices), "--", "--socket", "switch.sock"]
    with rig.running(command, folder) as process:
        path = folder / "switch.sock"
        rig.wait_for(process, lambda: rig.call(path, "program.install",
                                               programs=[program(flowlet_gap_ps)]))
        rate = rig.measure(process, folder, seconds)
        (counters,) = rig.call(path, "counters.get")["switches"]
    if counters["drops"]:
        raise RuntimeError(f"railfab-switch dropped frames: {counters['drops']}")
    return rate


def testpmd(folder, capture, seconds):
    command = ["dpdk-testpmd", *rig.eal_options(512),
               f"--lcores=0@{min(os.sched_getaffinity(0))},1@{rig.forwarding_cpu()}",
               f"--vdev={rig.input_device(capture)}", f"--vdev={rig.output_device(0)}", "--",
               "--forward-mode=mac", "--no-flush-rx", "--no-mlockall", "--total-num-mbufs=8192",
               "--mbuf-size=10368"]
    with rig.running(command, folder, stdin=subprocess.PIPE) as process:
        return rig.measure(process, folder, seconds)


def configure_ovs(run, capture):
    """A route, the TTL, and a hashed choice among four ports. OVS has no PFC and no flowlets."""
    devices = [rig.input_device(capture), *map(rig.output_device, range(rig.OUTPUTS))]
    run("ovs-vsctl", "add-br", "leaf", "--", "set", "bridge", "leaf", "datapath_type=netdev")
    for number, device in enumerate(devices, 1):
        run("ovs-vsctl", "add-port", "leaf", f"p{number}", "--", "set", "interface", f"p{number}",
            "type=dpdk", f'options:dpdk-devargs="{device}"', f"ofport_request={number}",
            *(["mtu_request=4200"] if capture.stat().st_size > 1024 * 1600 else []))
    buckets = (f"bucket=output:{n}" for n in range(2, rig.OUTPUTS + 2))
    run("ovs-ofctl", "-O", "OpenFlow15", "add-group", "leaf",
        "group_id=1,type=select,selection_method=hash,"
        "fields(ip_src,ip_dst,ip_proto,udp_src,udp_dst)," + ",".join(buckets))
    run("ovs-ofctl", "del-flows", "leaf")
    for network, action in ("10.1.0.0/16", "output:1"), ("10.2.0.0/16", "group:1"):
        run("ovs-ofctl", "-O", "OpenFlow15", "add-flow", "leaf",
            f"ip,nw_dst={network},actions=dec_ttl,{action}")


def ovs(folder, capture, seconds):
    env = {f"OVS_{name}DIR": str(folder) for name in ("RUN", "DB", "LOG", "SYSCONF")}
    env["PATH"] = os.environ["PATH"] + ":/usr/sbin"

    def run(*command):
        subprocess.run(command, env={**os.environ, **env}, check=True, timeout=60)

    run("ovsdb-tool", "create", folder / "conf.db", OVS_SCHEMA)
    with rig.running(["ovsdb-server", "conf.db", "--remote=punix:db.sock"], folder, env) as server:
        rig.wait_for(server, (folder / "db.sock").exists)
        run("ovs-vsctl", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
            "other_config:dpdk-init=true", "other_config:per-port-memory=true",
            f"other_config:pmd-cpu-mask={1 << rig.forwarding_cpu():#x}",
            'other_config:dpdk-extra="--no-pci --no-huge --legacy-mem -m 2048"')
        # It makes tap devices, so it gets a network namespace of its own.
        alone = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        with rig.running([*alone, OVS_DAEMON], folder, env) as process:
            configure_ovs(run, capture)
            return rig.measure(process, folder, seconds)


def compare(binaries, scratch, size, seconds):
    """One round: each tool's Mpps on frames of that size."""
    capture = scratch("flows") / "flows.pcap"
    rig.write_flows(capture, 1024, size)
    return {"railfab_mpps": railfab(binaries, scratch("railfab"), capture, seconds),
            "railfab_new_flowlets_mpps": railfab(binaries, scratch("railfab"), capture, seconds, 1),
            "ovs_mpps": ovs(scratch("ovs"), capture, seconds),
            "testpmd_mac_mpps": testpmd(scratch("testpmd"), capture, seconds)}
