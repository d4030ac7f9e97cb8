"""What a process spends, measured the same way for railfab and its peers."""
import json
import os
import subprocess
import time
from typing import NamedTuple


class Spent(NamedTuple):
    output: str
    cpu_s: float
    wall_s: float
    megabytes: float


def spend(command, folder, statuses=(0,)):
    """Of the whole process, set-up included. GNU time keeps Python's own memory out of the peak."""
    with (open(folder / "output", "w+", errors="replace") as output,
          open(folder / "errors", "w+", errors="replace") as errors):
        began = time.monotonic()
        process = subprocess.Popen(["/usr/bin/time", "-q", "-f", "%M", "-o", folder / "memory",
                                    *map(str, command)], stdout=output, stderr=errors, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            errors.seek(0)
            raise RuntimeError(f"{command[0]} ended with status {process.returncode}\n"
                               f"{errors.read()[-2000:]}")
        output.seek(0)
        return Spent(output.read(), usage.ru_utime + usage.ru_stime, wall_s,
                     int((folder / "memory").read_text()) * 1024 / 1e6)


def write_scenario(path, scenario):
    """The hardware is `ideal` unless the scenario says otherwise, so that a change to the default
    profile does not change the work that is measured."""
    path.write_text(json.dumps({"hardware": "ideal", **scenario}))


def run_railfab(bench, scenario, *options, threads=1, statuses=(0,)):
    """A scenario's one run, and what it cost."""
    folder = bench.scratch("railfab")
    write_scenario(folder / "scenario.yaml", scenario)
    spent = spend([bench.binaries / "railfab", "run", "scenario.yaml", "--json",
                   "--threads", threads, *options], folder, statuses)
    (run,) = json.loads(spent.output)["runs"]
    return run, spent


def clos(leaves, hosts_per_leaf, spines, rate="400Gbps", **more):
    return {"topology": "clos", "leaves": leaves, "hosts_per_leaf": hosts_per_leaf,
            "spines": spines, "link": {"rate": rate, "delay": "1us"}, **more}
