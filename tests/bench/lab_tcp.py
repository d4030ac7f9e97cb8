"""TCP between two Linux hosts: across three unshaped switches, and across testpmd."""
import contextlib
import json
import os
import subprocess

import rig

MTU = 9000
IS_ROOT = os.geteuid() == 0
# The driver locks its rings in memory, and an ordinary user may lock only 8 MiB.
AF_PACKET = f"blocksz=40960,framesz=10240,framecnt={2048 if IS_ROOT else 192}"
AS_ROOT = [] if IS_ROOT else ["--map-root-user"]
JOIN_USER = [] if IS_ROOT else ["--user", "--preserve-credentials"]
# It runs in namespaces of its own.
HOSTS = f"""
mount -t tmpfs none /run
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
for n in 0 1; do
    ip netns add host$n
    ip link add port$n mtu {MTU} up type veth peer name eth0 mtu {MTU} address 02:ff:00:00:00:0$n netns host$n
    ip netns exec host$n ethtool -K eth0 tx off >/dev/null
    ip -n host$n link set eth0 up
    ip -n host$n address add 172.20.$n.9/24 dev eth0
    ip -n host$n route add default via 172.20.$n.1
done
touch ready
exec sleep infinity
"""


def run(*command, **how):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False,
                          timeout=300, **how)
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)}: {done.stderr or done.stdout}")
    return done.stdout


@contextlib.contextmanager
def two_hosts(folder):
    """Yields the words that run a command beside the hosts' ports."""
    with rig.running(["unshare", *AS_ROOT, "--net", "--mount", "sh", "-ec", HOSTS], folder,
                     {"PATH": os.environ["PATH"] + ":/usr/sbin"}) as holder:
        rig.wait_for(holder, (folder / "ready").exists)
        yield ["nsenter", "--target", holder.pid, *JOIN_USER, "--net", "--mount", f"--wd={folder}"]


def tcp_gbps(inside, folder, seconds):
    host0, host1 = ([*inside, "ip", "netns", "exec", f"host{n}"] for n in (0, 1))
    run(*host0, "ping", "-c1", "-i0.2", "-w60", "172.20.1.9")
    with rig.running([*host1, "iperf3", "-s", "-1"], folder) as server:
        rig.wait_for(server, lambda: run(*host1, "ss", "-Hlt"))
        out = run(*host0, "iperf3", "-J", "-O1", "-t", max(2, round(seconds)), "-c", "172.20.1.9")
    return json.loads(out)["end"]["sum_received"]["bits_per_second"] / 1e9


def railfab(binaries, inside, folder, seconds):
    (folder / "lab.yaml").write_text(json.dumps({
        "fabric": {"topology": "clos", "leaves": 2, "hosts_per_leaf": 1, "spines": 1,
                   "link": {"rate": "unlimited", "delay": "1us"}},
        "ports": [{"node": f"leaf{n}", "to": f"host{n}", "interface": f"port{n}", "mtu": MTU,
                   "address": f"172.20.{n}.1/24"} for n in (0, 1)]}))
    lab = [*inside, "env", f"RAILFAB_LAB_DIR={folder}/labs", binaries / "railfab", "lab"]
    run(*lab, "deploy", "lab.yaml")
    try:
        return tcp_gbps(inside, folder, seconds)
    finally:
        run(*lab, "destroy")


def testpmd(inside, folder, seconds):
    """It answers no ARP, so each host is told that the other is its gateway."""
    for n in 0, 1:
        run(*inside, "ip", "-n", f"host{n}", "neighbour", "replace", f"172.20.{n}.1", "dev", "eth0",
            "lladdr", f"02:ff:00:00:00:0{1 - n}")
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    command = [*inside, "dpdk-testpmd", *rig.eal_options(512), f"--lcores=(0-1)@({cpus})",
               *(f"--vdev=net_af_packet{n},iface=port{n},{AF_PACKET}" for n in (0, 1)), "--",
               "--forward-mode=io", "--no-mlockall", "--total-num-mbufs=8192", "--mbuf-size=10368"]
    with rig.running(command, folder, stdin=subprocess.PIPE):
        return tcp_gbps(inside, folder, seconds)


def compare(binaries, scratch, seconds):
    """One round: the Gb/s that each carries between the same two interfaces."""
    folder = scratch("lab")
    with two_hosts(folder) as inside:
        return {"railfab_gbps": railfab(binaries, inside, folder, seconds),
                "testpmd_gbps": testpmd(inside, folder, seconds)}
