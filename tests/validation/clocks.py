"""The live clock beside virtual time: whole results and every file of a run."""
from runner import NO_CC, ROOT, clos, once, send, table

SQUEEZED = {"buffer": "2MiB", "ecn": {"min": "20KB", "max": "100KB"}}
SLOWDOWN = 2000
CASES = {
    "All-to-all on 16 hosts, 2:1 oversubscribed, PFC only": (
        {"fabric": clos(4, 4, 2, 400), "switch": SQUEEZED, "nic": NO_CC,
         "workload": [{"kind": "alltoall", "size": "4MiB"}]}, (), None),
    "8:1 incast beside a ring, DCQCN and flowlets": (
        {"fabric": clos(4, 4, 2, 400), "switch": SQUEEZED, "routing": {"policy": "flowlet", "flowlet_gap": "2us"},
         "workload": [send("4-11", 0, "1MiB"), {"kind": "allreduce", "size": "1MiB"}]}, (), None),
    "4:1 incast without PFC, go-back-N": (
        {"fabric": clos(2, 4, 1, 400), "switch": {"buffer": "512KiB", "pfc": {"enabled": False}},
         "nic": {"timeout": "50us"}, "workload": [send("4-7", 0, "1MiB")]}, (), None),
    "A recorded all-to-all at top speed, 4:1 oversubscribed": (
        {"fabric": clos(4, 4, 1, 400), "switch": SQUEEZED}, ("--topspeed", "--placement", "packed"),
        ROOT / "pcaps/softroce-alltoall-16.pcap.zst"),
}


def differences(virtual, live):
    """The names of the fields and files that differ, but for the two that are meant to."""
    fields = [key for key in {*virtual, *live} - {"clock", "cost"} if virtual.get(key) != live.get(key)]
    files = [name for name in {*virtual.files, *live.files} if virtual.files.get(name) != live.files.get(name)]
    return sorted(fields + files)


def compare(scenario, options, capture):
    """The run in virtual time, and what differs in step and when paced to the wall clock."""
    virtual, *live = (once(scenario, *options, "--capture", "host0", *clock, replay=capture)
                      for clock in ((), ("--live",), ("--live", "--slowdown", SLOWDOWN)))
    return virtual, [differences(virtual, run) for run in live]


def both_clocks():
    rows = []
    for name, case in CASES.items():
        run, found = compare(*case)
        counts = (run["pause_frames"], run["packets"]["ecn_marked"], run["packets"]["dropped"])
        rows.append((name, f"{run['completion_us']:.3f}", *(f"{count:,}" for count in counts),
                     *("differs: " + ", ".join(names) if names else "identical" for names in found)))
    return table(("Case", "µs", "Pauses", "Marks", "Drops", "`--live`", f"`--slowdown {SLOWDOWN}`"), rows)


TABLES = [both_clocks]
