"""The experiments of tests/peer-runs, beside the times that htsim and ns-3 gave."""
import csv
from collections import Counter, defaultdict, namedtuple
from statistics import mean

from runner import NO_CC, ROOT, railfab, span, table

PEER_RUNS = ROOT / "tests/peer-runs"
SIZE = 4 << 20
SEEDS = 3
SHARING = (1, 2, 3, 4)

# A lone flow's time on the 128-host fabric, and the part of it that is delay and not sending.
ALONE_US = {"htsim": 365.4, "ns-3": 356.4, "railfab": 371.36}
LATENCY_US = 8.3

Flow = namedtuple("Flow", "source destination spine time_us")
Setup = namedtuple("Setup", "switch nic")
Peer = namedtuple("Peer", "title tool name setup")


def like_htsim(mtu):
    """htsim pauses a port at 100 packets: here 1/1024 of a pool that is never near full."""
    return Setup({"buffer": 1024 * 100 * (mtu + 64), "pfc": {"alpha": "1/1024"}, "ecn": {"enabled": False}}, NO_CC)


NS3_SWITCH = {"buffer": "9MiB", "pfc": {"alpha": "1/16"}}
NS3_ECN = {"min": "100KB", "max": "400KB", "probability": 0.2}
NS3_DCQCN = {"preset": "paper", "alpha_timer": "1us", "cut_interval": "4us", "cnp_interval": 0,
             "rate_timer": "300us", "byte_counter": 0, "fast_recovery_rounds": 1, "additive_step": "40Mbps",
             "hyper_step": "100Mbps", "min_rate": "100Mbps", "clamp_target": False}
HTSIM = Peer("PFC only", "htsim", "htsim-ecmp", like_htsim(1000))
NS3_PFC = Peer("PFC only", "ns-3", "ns3-pfc", Setup({**NS3_SWITCH, "ecn": {"enabled": False}}, NO_CC))
NS3_WITH_DCQCN = Peer("DCQCN", "ns-3", "ns3-dcqcn", Setup({**NS3_SWITCH, "ecn": NS3_ECN}, {"dcqcn": NS3_DCQCN}))
PEERS = (HTSIM, NS3_PFC, NS3_WITH_DCQCN)


def their_flows(folder, name):
    with open(PEER_RUNS / folder / f"{name}.fct.csv", newline="", encoding="utf-8") as file:
        return [Flow(int(row["src"]), int(row["dst"]), row["first_packet_spine"], int(row["fct_ns"]) / 1000)
                for row in csv.DictReader(file)]


def our_flows(folder, setup, seeds, mtu=1000):
    """The flows of each seed's run. The fabric is read from htsim's own file."""
    runs = railfab({"fabric": {"topology": "file", "path": str(PEER_RUNS / folder / "fabric.topo")},
                    "switch": setup.switch, "nic": {"mtu": mtu, "timeout": "100ms", "ack_every": 1, **setup.nic},
                    "workload": [{"kind": "file", "path": str(PEER_RUNS / folder / "flows.csv")}]},
                   "--seeds", seeds)
    return [[Flow(int(row["src"][4:]), int(row["dst"][4:]), row["path"].split()[1], float(row["time_us"]))
             for row in run.rows("messages")] for run in runs]


def alone_us(mtu, gbps, header_bytes=82):
    """A message on the wire, three frames stored, and eight delays."""
    return (SIZE + -(-SIZE // mtu) * header_bytes + 3 * (mtu + header_bytes)) * 8 / gbps / 1000 + 8


def slowdown_by_sharing(runs, lone_us, hosts_per_leaf=16):
    """The mean slowdown of flows, by how many flows cross their busiest link."""
    def links(flow):
        return [("up", flow.source // hosts_per_leaf, flow.spine),
                ("down", flow.destination // hosts_per_leaf, flow.spine)]

    groups = defaultdict(list)
    for flows in runs:
        load = Counter(link for flow in flows for link in links(flow))
        for flow in flows:
            groups[max(load[link] for link in links(flow))].append(flow.time_us / lone_us)
    return {sharing: mean(slowdowns) for sharing, slowdowns in groups.items()}


def permutation(peer, seeds):
    """Their slowdowns and ours."""
    return (slowdown_by_sharing([their_flows("permutation-128", peer.name)], ALONE_US[peer.tool]),
            slowdown_by_sharing(our_flows("permutation-128", peer.setup, seeds), ALONE_US["railfab"]))


def incast_spread(flows, tool):
    """The first, mean and last flow's time, over the time that the tool needs to send them all."""
    times = [flow.time_us / (len(flows) * (ALONE_US[tool] - LATENCY_US)) for flow in flows]
    return min(times), mean(times), max(times)


def incast(peer, seeds):
    """Their spread, and ours for each seed."""
    return (incast_spread(their_flows("incast-32", peer.name), peer.tool),
            [incast_spread(flows, "railfab") for flows in our_flows("incast-32", peer.setup, seeds)])


def peer_permutation():
    pairs = [(f"128 hosts, {peer.title}", peer.tool, *permutation(peer, SEEDS)) for peer in PEERS]
    large = "permutation-1024"
    pairs.append(("1,024 hosts, PFC only", "htsim",
                  slowdown_by_sharing([their_flows(large, HTSIM.name)], alone_us(4000, 400, 64), 32),
                  slowdown_by_sharing(our_flows(large, like_htsim(4000), 1, 4000), alone_us(4000, 400), 32)))
    rows = [(label, name, *(f"{slowdown[sharing]:.2f}" for sharing in SHARING))
            for title, tool, theirs, ours in pairs
            for label, name, slowdown in ((title, tool, theirs), ("", "railfab", ours))]
    return table(("Flows on the busiest link", "", *SHARING), rows)


def peer_incast():
    rows = []
    for peer in PEERS:
        theirs, ours = incast(peer, SEEDS)
        rows.append((peer.title, peer.tool, *(f"{value:.3f}" for value in theirs)))
        rows.append(("", "railfab", *(span(values, ".3f") for values in zip(*ours))))
    return table(("", "", "First flow", "Mean", "Last flow"), rows)


TABLES = [peer_permutation, peer_incast]
