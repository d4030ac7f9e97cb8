"""Cases whose answer is arithmetic. Each gives rows of (what, by arithmetic, by railfab)."""
from runner import NO_CC, clos, once, send, table, wire_us

MIB = 1 << 20
ACK_WIRE_BYTES = 86


def link_us(wire_bytes, gbps):
    return wire_bytes * 8 / gbps / 1000


def one_flow():
    """Three switches each store the longest frame, the first; the last ACK crosses four links."""
    run = once({"fabric": clos(8, 16, 16, 100), "nic": {**NO_CC, "mtu": 1000},
                "workload": [send(0, 16, 4 * MIB)]})
    time_us = (wire_us(4 * MIB, 1000, 100) + 3 * link_us(1000 + 82 + 16, 100) + 8
               + 4 * link_us(ACK_WIRE_BYTES, 100))
    return [("One flow of 4 MiB over four 100G links, µs", time_us, run["completion_us"])]


def unchecked_incast():
    """While 32 messages arrive, one message's worth leaves."""
    switch = {"buffer": "3GiB", "pfc": {"enabled": False}, "ecn": {"enabled": False}}
    run = once({"fabric": clos(1, 33, 0, 400), "switch": switch, "nic": NO_CC,
                "workload": [send("1-32", 0, 4 * MIB)]})
    time_us = (32 * wire_us(4 * MIB, 4096, 400) + link_us(4096 + 82 + 16, 400) + 4
               + 2 * link_us(ACK_WIRE_BYTES, 400))
    return [("32 × 4 MiB into one 400G port, unchecked, µs", time_us, run["completion_us"]),
            ("Its deepest queue, MiB of payload", 31 * 4,
             run["peak_queue_bytes"] * 4096 / (4096 + 62) / MIB)]


def ring_step():
    """A step is one piece on the wire, one frame stored and two delays, and shares its link with
    the ACKs for the 245 packets that come in: one for each 16, and one for the last."""
    run = once({"fabric": clos(1, 128, 0, 400, "1.5us"), "nic": NO_CC,
                "workload": [{"kind": "allreduce", "algorithm": "ring", "size": "128MB"}]})
    step_us = wire_us(10**6, 4096, 400) + link_us(4096 + 82 + 16 + 16 * ACK_WIRE_BYTES, 400) + 3
    return [("A step of a 128 MB ring all-reduce on 128 ranks, 400G, 1.5 µs links, µs", step_us,
             run["collectives"][0]["time_us"] / 254)]


def arithmetic():
    rows = [(what, f"{wanted:,.3f}", f"{got:,.3f}", f"{abs(got / wanted - 1):.3%}")
            for case in (one_flow, unchecked_incast, ring_step) for what, wanted, got in case()]
    return table(("Case", "Arithmetic", "railfab", "Apart"), rows)


TABLES = [arithmetic]
