"""Virtual time on one thread, beside htsim on the same fabric and flows."""
import json
import os
import subprocess
from pathlib import Path

PEER_RUNS = Path(__file__).resolve().parents[1] / "peer-runs"
SWITCHES_ON_A_PATH = 3
# By hosts: leaves, spines, rate and payload, as in the peer runs.
FABRICS = {128: (8, 16, "100Gbps", 1000), 1024: (32, 32, "400Gbps", 4000)}


def spend(command, folder):
    """A command's output, CPU seconds and peak memory. GNU time keeps Python's own out of that."""
    with open(folder / "output", "w+", errors="replace") as output:
        process = subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", folder / "memory",
                                    *map(str, command)], stdout=output, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise RuntimeError(f"{command[0]} ended with status {process.returncode}")
        output.seek(0)
        return (output.read(), usage.ru_utime + usage.ru_stime,
                int((folder / "memory").read_text()) * 1024 / 1e6)


def railfab(binaries, folder, hosts, ack_every):
    """PFC alone, as htsim runs. The CPU time is the whole process's, set-up included."""
    leaves, spines, rate, mtu = FABRICS[hosts]
    (folder / "scenario.yaml").write_text(json.dumps({
        "fabric": {"topology": "clos", "leaves": leaves, "hosts_per_leaf": hosts // leaves,
                   "spines": spines, "link": {"rate": rate, "delay": "1us"}},
        "switch": {"buffer": "9MiB", "ecn": {"enabled": False}},
        "nic": {"mtu": mtu, "congestion_control": "none", "ack_every": ack_every},
        "workload": [{"kind": "file", "path": str(PEER_RUNS / f"permutation-{hosts}/flows.csv")}]}))
    output, seconds, megabytes = spend([binaries / "railfab", "run", "scenario.yaml", "--json"],
                                       folder)
    (run,) = json.loads(output)["runs"]
    return run["packets"]["data_hops"], seconds, megabytes


def htsim(binary, folder, hosts):
    inputs = PEER_RUNS / f"permutation-{hosts}"
    for name in "fabric.topo", "flows.cm":
        (folder / name).symlink_to(inputs / name)
    output, seconds, megabytes = spend(
        [binary, *(inputs / "htsim-ecmp.args.txt").read_text().split()], folder)
    if output.count("finished at") != hosts:
        raise RuntimeError(f"htsim finished {output.count('finished at')} of {hosts} flows")
    packets = -(-(4 << 20) // FABRICS[hosts][3])
    return hosts * packets * SWITCHES_ON_A_PATH, seconds, megabytes


def compare(binaries, scratch, hosts, htsim_binary):
    """One round: millions of data hops for each CPU second, and megabytes."""
    found = {"railfab": railfab(binaries, scratch("railfab"), hosts, 16),
             "railfab_ack_every_1": railfab(binaries, scratch("railfab"), hosts, 1)}
    if htsim_binary:
        found["htsim"] = htsim(htsim_binary, scratch("htsim"), hosts)
    return {key: value for tool, (hops, seconds, megabytes) in found.items()
            for key, value in ((f"{tool}_mhops", hops / seconds / 1e6), (f"{tool}_mb", megabytes))}
