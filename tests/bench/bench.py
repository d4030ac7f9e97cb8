#!/usr/bin/env python3
"""Measure railfab's speed and memory beside other tools, in one run and taking turns."""
import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True

import growth  # noqa: E402
import lab_tcp  # noqa: E402
import live  # noqa: E402
import long_runs  # noqa: E402
import page  # noqa: E402
import replay_memory  # noqa: E402
import report_cost  # noqa: E402
import rings  # noqa: E402
import routing  # noqa: E402
import scale  # noqa: E402
import training  # noqa: E402
import virtual  # noqa: E402
from page import Table, Target  # noqa: E402


class Bench:
    """What each part is given: the options, the programs, and room for its files."""

    def __init__(self, options, folder):
        self.options = options
        self.binaries = Path(__file__).resolve().parents[2] / "build/bin"
        self.folder = folder

    def scratch(self, name):
        return Path(tempfile.mkdtemp(prefix=name, dir=self.folder))

    def medians(self, label, measure, rounds=None):
        """The median of each figure in the dictionaries that `measure` returns."""
        found, rounds = [], rounds or self.options.rounds
        for number in range(1, rounds + 1):
            print(f"bench: {label}, round {number} of {rounds}", file=sys.stderr)
            found.append(measure())
        return {key: round(statistics.median(one[key] for one in found), 3) for key in found[0]}


def measure_replay(bench):
    return {"replay_memory": bench.medians(
        "replay's memory", lambda: replay_memory.compare(bench.binaries, bench.scratch), 1)}


def report_replay(result):
    found = result["replay_memory"]
    yield Table("Live replay: the largest process's peak memory", ["Frames", "MB"],
                [[f"{found[f'{name}_frames']:,}", f"{found[f'{name}_mb']:.1f}"]
                 for name in replay_memory.LENGTHS])


def measure_reading(_):
    print("bench: reading a large capture", file=sys.stderr)
    return {"reading": json.loads(subprocess.check_output(
        [sys.executable, Path(__file__).with_name("reading.py")]))}


def report_reading(result):
    found = result["reading"]
    yield Table("Reading a capture: frames a second", ["inspect", "tshark", "Ratio"],
                [[f"{found['inspect'][-1]['frames_per_s']:,}",
                  f"{found['tshark']['frames_per_s']:,}", f"{found['speedup']}×"]])


def measure_keeping(bench):
    return {"report": bench.medians(
        "the report's cost", lambda: report_cost.compare(bench.binaries, bench.scratch), 1)}


def report_keeping(result):
    yield Table("CPU time that -o adds to a run", ["Workload", "Added"],
                [[name, f"{result['report'][f'{name}_added']:.1%}"]
                 for name in report_cost.WORKLOADS])


def measure_training(bench):
    return {"training": bench.medians("a training step on 1,024 GPUs, which takes minutes",
                                      lambda: training.measure(bench.binaries), 1)}


def report_training(result):
    found = result["training"]
    yield Table("One step of a 70B model on 1,024 GPUs, in full",
                ["Wall, s", "CPU, s", "MB", "Million hops", "Step, ms", "MFU"],
                [[*(f"{found[key]:,.0f}" for key in ("wall_s", "cpu_s", "mb", "mhops", "step_ms")),
                  f"{found['mfu']:.1%}"]])


def measure_lab(bench):
    return {"lab": bench.medians("TCP across a lab", lambda: lab_tcp.compare(
        bench.binaries, bench.scratch, 2 * bench.options.seconds))}


def report_lab(result):
    ours, testpmd = result["lab"]["railfab_gbps"], result["lab"]["testpmd_gbps"]
    yield Table("TCP between two Linux hosts: Gb/s", ["Three switches", "testpmd", "Ratio"],
                [[f"{ours:.2f}", f"{testpmd:.2f}", f"{ours / testpmd:.2f}×"]])


# A part's first function returns keys for the result; its second makes Tables and Targets of them.
PARTS = {
    "live": (live.measure, live.report),
    "virtual": (virtual.measure, virtual.report),
    "routing": (routing.measure, routing.report),
    "scale": (scale.measure, scale.report),
    "rings": (rings.measure, rings.report),
    "length": (long_runs.measure, long_runs.report),
    "growth": (growth.measure, growth.report),
    "memory": (measure_replay, report_replay),
    "reading": (measure_reading, report_reading),
    "report": (measure_keeping, report_keeping),
    "lab": (measure_lab, report_lab),
    "training": (measure_training, report_training),
}


def program(text):
    path = Path(text).resolve()
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{text}: no such file")
    return path


def parse_options():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--htsim", type=program, metavar="PATH",
                        help="an htsim_roce that you have built, to time at 128 and 1,024 hosts")
    parser.add_argument("--htsim-uec", type=program, metavar="PATH",
                        help="an htsim_uec from htsim's UEC fork, to time at 8,192 hosts")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS.keys() - {"training"},
                        help="the parts to run (all but training, which takes minutes)")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N",
                        help="each figure is the median of so many (3)")
    parser.add_argument("--seconds", type=float, default=1.5,
                        help="for how long each tool forwards in a round (1.5)")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    return parser.parse_args()


def main():
    options = parse_options()
    result, items = {}, []
    with tempfile.TemporaryDirectory(prefix="railfab-bench-") as folder:
        for name, (measure, report) in PARTS.items():
            if name not in options.only:
                continue
            try:
                result |= measure(Bench(options, folder))
            except RuntimeError as error:
                page.print_all([] if options.json else items)
                sys.exit(f"bench: {name}: {error}")
            items += report(result)
    if not options.json:
        page.print_all(items)
        return
    result["targets"] = [{"measure": item.measure, "found": item.found, "at_least": item.at_least,
                          "at_most": item.at_most, "holds": item.holds()}
                         for item in items if isinstance(item, Target)]
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
