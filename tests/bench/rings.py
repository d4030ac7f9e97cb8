"""What the default of a ring for each NIC costs to run, beside one ring, on rails."""
from page import Table
from spending import run_railfab

FABRIC = {"topology": "rail", "domains": 64, "gpus_per_domain": 8, "hosts_per_leaf": 32,
          "spines": 32, "link": {"rate": "400Gbps", "delay": "1us"}}
SIZES_MIB = (16, 256)
COLUMNS = {"Messages": "messages", "Hops": "hops", "CPU time": "cpu_s", "Peak memory": "mb",
           "The all-reduce's time": "time_us"}


def figures(bench, size_mib, channels):
    entry = {"kind": "allreduce", "algorithm": "ring", "size": size_mib << 20, "channels": channels}
    run, spent = run_railfab(bench, {"hardware": "typical", "fabric": FABRIC, "workload": [entry]})
    return {"messages": run["messages"]["count"], "hops": run["packets"]["data_hops"],
            "cpu_s": spent.cpu_s, "mb": spent.megabytes, "time_us": run["completion_us"]}


def ratios(bench, size_mib):
    one, per_nic = (figures(bench, size_mib, channels) for channels in (1, "per-nic"))
    return {key: per_nic[key] / one[key] for key in one}


def measure(bench):
    return {"ring_ratios_by_mib": {
        str(size): bench.medians(f"rings of {size} MiB", lambda: ratios(bench, size), 1)
        for size in SIZES_MIB}}


def report(result):
    yield Table("An all-reduce on 512 GPUs on rails: a ring for each NIC, over one ring",
                ["Size", *COLUMNS],
                [[f"{size} MiB", *(f"{found[key]:.2f}×" for key in COLUMNS.values())]
                 for size, found in result["ring_ratios_by_mib"].items()])
