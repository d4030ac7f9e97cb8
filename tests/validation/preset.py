"""DCQCN's presets beside PFC alone, with every other key as on `ideal` hardware."""
import functools
import itertools
import json
from collections import namedtuple

from runner import NO_CC, clos, once, railfab, send, span, table, wire_us

PRESETS = ("nvidia", "tuned", "paper")
RATES_GBPS = (100, 200, 400, 800)
SIZES_MB = (1, 16, 128)
RATE_COLUMNS = [f"{gbps}G" for gbps in RATES_GBPS]

# Each step of the ring leaves its leaf, so that its flows can collide.
RING_RANKS = [8 * leaf + host for host in range(8) for leaf in range(4)]
PATTERNS = {"Permutation": {"kind": "permutation"},
            "Ring all-reduce": {"kind": "allreduce", "ranks": RING_RANKS},
            "All-to-all": {"kind": "alltoall"}}

Outcome = namedtuple("Outcome", "time_us fairness queue_us pauses")


def outcome(run, gbps):
    """Fairness is the quickest message's time over the slowest's. The queue is the mean of the
    fullest port, as the time that it takes to drain."""
    times = run["messages"]["time_us"]
    queue_bytes = max(float(link["mean_queue_bytes"]) for link in run.rows("links"))
    return Outcome(run["completion_us"], times["min"] / times["max"], queue_bytes * 8 / gbps / 1000,
                   run["pause_frames"])


@functools.cache
def outcome_of(scenario_json, gbps):
    """Cached, since every preset is compared with the same run under PFC alone."""
    return outcome(once(json.loads(scenario_json)), gbps)


def with_and_without(preset, fabric, entry, gbps, keys=()):
    return [outcome_of(json.dumps({"fabric": fabric, "nic": nic, "workload": [entry]}), gbps)
            for nic in ({"dcqcn": {"preset": preset, **dict(keys)}}, NO_CC)]


def incast(preset, senders, size_mb, gbps):
    return with_and_without(preset, clos(1, senders + 1, 0, gbps), send(f"1-{senders}", 0, f"{size_mb}MB"), gbps)


def pattern(preset, name, size_mb, gbps):
    return with_and_without(preset, clos(4, 8, 8, gbps), {**PATTERNS[name], "size": f"{size_mb}MB"}, gbps)


def cells(pairs):
    ours, alone = zip(*pairs)
    return [*(f"{dcqcn.time_us / pfc.time_us:.2f}" for dcqcn, pfc in pairs),
            f"{span((o.queue_us for o in ours), ',.0f')} ({span((o.queue_us for o in alone), ',.0f')})",
            f"{sum(o.pauses for o in ours):,} ({sum(o.pauses for o in alone):,})"]


def preset_incast():
    rows = []
    for preset, senders, size_mb in itertools.product(PRESETS, (2, 8, 64), SIZES_MB):
        pairs = [incast(preset, senders, size_mb, gbps) for gbps in RATES_GBPS]
        rows.append([f"`{preset}`", f"{senders}:1", size_mb, *cells(pairs), span(dcqcn.fairness for dcqcn, _ in pairs)])
    return table(("Preset", "Incast", "MB", *RATE_COLUMNS, "Queue, µs", "Pauses", "Fairness"), rows)


def preset_patterns():
    rows = [[f"`{preset}`", name, size_mb, *cells([pattern(preset, name, size_mb, gbps) for gbps in RATES_GBPS])]
            for preset, name, size_mb in itertools.product(PRESETS, PATTERNS, SIZES_MB)]
    return table(("Preset", "Pattern", "MB", *RATE_COLUMNS, "Queue, µs", "Pauses"), rows)


def preset_limits():
    across_spines = (clos(8, 16, 16, 400), send("16-79", 0, "32MB"), 400)
    cases = {"128:1 of 16 MB at 100G": (clos(1, 129, 0, 100), send("1-128", 0, "16MB"), 100),
             "64:1 of 32 MB at 400G, across 16 spines": across_spines,
             "8:1 of 128 MB at 400G, 5 µs links": (clos(1, 9, 0, 400, "5us"), send("1-8", 0, "128MB"), 400)}

    def row(preset, name, *case):
        pair = with_and_without(preset, *case)
        return [f"`{preset}`", name, *cells([pair]), f"{pair[0].fairness:.2f} ({pair[1].fairness:.2f})"]

    rows = [row(preset, name, *case) for preset in PRESETS for name, case in cases.items()]
    rows.append(row("tuned", "The 64:1 with `rate_timer: 20us`", *across_spines, {"rate_timer": "20us"}))
    return table(("Preset", "Incast", "Time", "Queue, µs", "Pauses", "Fairness"), rows)


def over_wire_time(size_mib, seeds, **sections):
    """For each seed, an 8:1 incast's time at 400G over the time that its bytes hold the link."""
    scenario = {"fabric": clos(1, 9, 0, 400), "workload": [send("1-8", 0, size_mib << 20)], **sections}
    return [run["completion_us"] / (8 * wire_us(size_mib << 20, 4096, 400))
            for run in railfab(scenario, "--seeds", seeds)]


def preset_defaults():
    setups = {f"`ideal`, `{preset}`": {"nic": {"dcqcn": {"preset": preset}}} for preset in PRESETS}
    setups |= {"`typical`, which is `nvidia` with 1 µs of skew": {"hardware": "typical"},
               "`typical`, PFC alone": {"hardware": "typical", "nic": NO_CC}}
    rows = [[name, *(span(over_wire_time(size_mib, 5, **sections)) for size_mib in (4, 256))]
            for name, sections in setups.items()]
    return table(("Hardware and preset", "4 MiB each", "256 MiB each"), rows)


TABLES = [preset_defaults, preset_incast, preset_patterns, preset_limits]
