"""The experiments of the DCQCN paper (Zhu et al., SIGCOMM 2015), on flows that never end."""
from statistics import median

from runner import NO_CC, clos, railfab, send, span, table

SWITCH = {"buffer": "12MB", "ecn": {"min": "5KB", "max": "200KB", "probability": 0.01}}
ENDLESS = "100GB"


def dcqcn(**keys):
    return {"dcqcn": {"preset": "paper", **keys}}


class Window:
    """What the links did between two times: the difference of two runs that stop at them."""

    def __init__(self, early, late, from_ms, to_ms):
        self.from_ms, self.to_ms = from_ms, to_ms
        self.pauses = late["pause_frames"] - early["pause_frames"]
        self.links = list(zip(early.rows("links"), late.rows("links")))

    def column(self, name, end, host):
        return next((float(early[name]), float(late[name]))
                    for early, late in self.links if late[end] == f"host{host}")

    def gbps(self, end, host):
        early, late = self.column("bytes", end, host)
        return (late - early) * 8 / (self.to_ms - self.from_ms) / 1e6

    def mean_queue_kb(self, host):
        early, late = self.column("mean_queue_bytes", "to", host)
        return (late * self.to_ms - early * self.from_ms) / (self.to_ms - self.from_ms) / 1e3


def windows(fabric, workload, nic, from_ms, to_ms, seeds=1):
    scenario = {"fabric": fabric, "switch": SWITCH, "nic": {"mtu": 1024, **nic}, "workload": workload}
    early, late = (railfab({**scenario, "time_limit": f"{ms}ms"}, "--seeds", seeds, status="time_limit")
                   for ms in (from_ms, to_ms))
    return [Window(*pair, from_ms, to_ms) for pair in zip(early, late)]


def incast(senders, nic):
    (window,) = windows(clos(1, senders + 1, 0, 40), [send(f"1-{senders}", 0, ENDLESS)], nic, 60, 120)
    return window


def testbed():
    """Two pods of two ToRs and two leaves, under two spines. T1 has hosts 0-4, T2 5-9, and so on."""
    tors, leaves = ["T1", "T2", "T3", "T4"], ["L1", "L2", "L3", "L4"]
    links = [[f"host{5 * n}-{5 * n + 4}", tor] for n, tor in enumerate(tors)]
    links += [[tor, leaves[n // 2 * 2 + side]] for n, tor in enumerate(tors) for side in (0, 1)]
    links += [[leaf, spine] for leaf in leaves for spine in ("S1", "S2")]
    return {"topology": "graph", "link": {"rate": "40Gbps"}, "links": links,
            "nodes": {"hosts": 20, "switches": [*tors, *leaves, "S1", "S2"]}}


def paper_incast():
    variants = {"`paper`": dcqcn(), "Additive step of 10 Mb/s": dcqcn(additive_step="10Mbps")}
    rows = []
    for senders in (2, 4, 8, 12, 19):
        found = [incast(senders, nic) for nic in variants.values()]
        rows.append([senders, *(f"{w.gbps('to', 0):.2f} Gb/s, {w.mean_queue_kb(0):.0f} KB" for w in found),
                     sum(w.pauses for w in found)])
    return table(("K", *variants, "Pauses"), rows)


def shares(nic, from_ms, to_ms, seeds):
    """For each seed, the rates of three senders on T1 to T3 and of one beside their receiver."""
    found = windows(testbed(), [send("0,5,10,15", 19, ENDLESS)], nic, from_ms, to_ms, seeds)
    return [[window.gbps("from", host) for host in (0, 5, 10, 15)] for window in found]


def victim(senders, nic, from_ms, to_ms, seeds):
    """For each seed, the rate of a flow from T1 to T2 while those senders flood a host on T4."""
    workload = [send(senders, 19, ENDLESS), send(4, 5, ENDLESS)]
    return [window.gbps("from", 4) for window in windows(testbed(), workload, nic, from_ms, to_ms, seeds)]


def paper_unfairness():
    rows = [(name, len(found), span((rate for rates in found for rate in rates[:3]), ".1f"),
             span((rates[3] for rates in found), ".1f"))
            for name, found in (("PFC only", shares(NO_CC, 3, 8, 16)), ("DCQCN", shares(dcqcn(), 40, 80, 3)))]
    return table(("", "Seeds", "The three, Gb/s", "The one, Gb/s"), rows)


def paper_victim():
    def cell(rates):
        return f"{median(rates):.1f} ({span(rates, '.1f')})"

    rows = [(name, cell(victim(senders, NO_CC, 4, 9, 9)), cell(victim(senders, dcqcn(), 30, 45, 5)))
            for name, senders in (("Four on T1", "0-3"), ("And two on T3", "0-3,10,11"))]
    return table(("Senders of the incast", "PFC only, 9 seeds", "DCQCN, 5 seeds"), rows)


TABLES = [paper_incast, paper_unfairness, paper_victim]
