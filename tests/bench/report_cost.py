"""What -o adds to a run's CPU time: the tables, the timeline and the report."""
import json
import tempfile
from pathlib import Path

from spending import spend, write_scenario

REPEATS = 7
FABRIC = {"topology": "clos", "leaves": 32, "hosts_per_leaf": 32, "spines": 32,
          "link": {"rate": "400Gbps", "delay": "1us"}}
WORKLOADS = {"permutation": {"kind": "permutation", "size": "4MiB"},
             "ring": {"kind": "allreduce", "algorithm": "ring", "size": "32MiB", "ranks": "0-1023:4"}}


def compare(binaries, scratch):
    """CPU seconds of the whole process, the least of a few runs that take turns."""
    found = {}
    for name, workload in WORKLOADS.items():
        folder = scratch(name)
        write_scenario(folder / "scenario.yaml", {"fabric": FABRIC, "workload": [workload]})
        command = [binaries / "railfab", "run", "scenario.yaml", "--threads", 1]
        rounds = [(spend(command, folder).cpu_s, spend([*command, "-o", f"out{n}"], folder).cpu_s)
                  for n in range(REPEATS)]
        plain, kept = map(min, zip(*rounds))
        found |= {f"{name}_s": plain, f"{name}_kept_s": kept, f"{name}_added": kept / plain - 1}
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="railfab-bench-") as root:
        print(json.dumps(compare(Path(__file__).resolve().parents[2] / "build/bin",
                                 lambda name: Path(tempfile.mkdtemp(prefix=name, dir=root))), indent=2))
