"""New tables after failures at 8,192 hosts, and what a failure adds to a scenario's set-up."""
import json

from page import Table, Target
from spending import clos, spend, write_scenario

FABRICS = {"two tiers": clos(128, 64, 64), "three tiers": clos(16, 32, 32, pods=16, cores=256)}
LARGE = clos(64, 64, 64, pods=32, cores=1024)


def down(**what):
    return {"at": "1ms", "state": "down", **what}


def failures(fabric):
    """Leaves 17 apart are in different pods, where there are any."""
    def uplink(leaf, spine):
        return down(link=[f"leaf{leaf}", f"spine{leaf // fabric['leaves'] * fabric['spines'] + spine}"])

    return {"a link": [uplink(0, 0)], "8 links": [uplink(17 * n, n) for n in range(8)],
            "a spine": [down(switch="spine1")], "a leaf": [down(switch="leaf1")]}


def run(bench, fabric, events, *command):
    folder = bench.scratch("routing")
    write_scenario(folder / "scenario.yaml", {"fabric": fabric, "events": events})
    return spend([bench.binaries / command[0], *command[1:], "scenario.yaml"], folder)


def reaction(bench, fabric, events):
    return json.loads(run(bench, fabric, events, "railfab-bench-routing").output)


def set_up(bench, fabric):
    whole, failed = (run(bench, fabric, events, "railfab", "validate")
                     for events in ([], failures(fabric)["a link"]))
    return {"cpu_s": whole.cpu_s, "mb": whole.megabytes,
            "failed_cpu_s": failed.cpu_s, "failed_mb": failed.megabytes}


def measure(bench):
    return {
        "new_tables": {
            f"{tiers}, {what}": bench.medians(f"new tables, {tiers}, {what}",
                                              lambda: reaction(bench, fabric, events))
            for tiers, fabric in FABRICS.items() for what, events in failures(fabric).items()},
        "routing_by_hosts": {
            str(hosts): bench.medians(f"routing {hosts} hosts", lambda: set_up(bench, fabric))
            for hosts, fabric in ((8192, FABRICS["two tiers"]), (131072, LARGE))},
    }


def report(result):
    found = result["new_tables"]
    yield Table("New tables at 8,192 hosts: CPU time, and what there is to send",
                ["Failure", "Programs, ms", "Patches, ms", "Switches changed", "Patches, kB", "Whole, kB"],
                [[name, f"{one['programs_ms']:.0f}", f"{one['patches_ms']:.0f}",
                  f"{one['changed']:.0f} of {one['switches']:.0f}", f"{one['patch_bytes'] / 1e3:,.0f}",
                  f"{one['whole_bytes'] / 1e3:,.0f}"] for name, one in found.items()])
    yield Table("`railfab validate`, which computes every program, without and with a lost link in `events`",
                ["Hosts", "CPU, s", "MB", "With it, s", "With it, MB"],
                [[f"{int(hosts):,}", f"{one['cpu_s']:.2f}", f"{one['mb']:.0f}",
                  f"{one['failed_cpu_s']:.2f}", f"{one['failed_mb']:.0f}"]
                 for hosts, one in result["routing_by_hosts"].items()])
    yield Target("New tables and their patches at 8,192 hosts, the slowest case",
                 max(one["programs_ms"] + one["patches_ms"] for one in found.values()),
                 "{:.0f} ms", at_most=100)
