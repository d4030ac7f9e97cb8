"""What the default of a ring for each NIC costs to run, beside one ring, on rails."""
from page import Table
from spending import run_railfab

FABRIC = {"topology": "rail", "domains": 64, "gpus_per_domain": 8, "hosts_per_leaf": 32, "spines": 32,
          "link": {"rate": "400Gbps", "delay": "1us"}}
SIZES_MIB = (16, 256)


def compare(bench, size_mib):
    found = {}
    for name, channels in ("one", 1), ("per_nic", "per-nic"):
        entry = {"kind": "allreduce", "algorithm": "ring", "size": f"{size_mib}MiB", "channels": channels}
        run, spent = run_railfab(bench, {"hardware": "typical", "fabric": FABRIC, "workload": [entry]})
        found |= {f"{name}_cpu_s": spent.cpu_s, f"{name}_mb": spent.megabytes,
                  f"{name}_messages": run["messages"]["count"], f"{name}_hops": run["packets"]["data_hops"],
                  f"{name}_time_us": run["completion_us"]}
    return found


def measure(bench):
    return {"rings_by_mib": {
        str(size): bench.medians(f"rings of {size} MiB", lambda: compare(bench, size), 1) for size in SIZES_MIB}}


def report(result):
    figures = {"Messages": "messages", "Hops": "hops", "CPU time": "cpu_s", "Peak memory": "mb",
               "The all-reduce's time": "time_us"}
    yield Table("An all-reduce on 512 GPUs on rails: a ring for each NIC, over one ring", ["Size", *figures],
                [[f"{size} MiB", *(f"{one[f'per_nic_{key}'] / one[f'one_{key}']:.2f}×" for key in figures.values())]
                 for size, one in result["rings_by_mib"].items()])
