"""Scenarios that use every way in which parts of a fabric depend on each other."""
from kit import NO_CC, ROOT, clos, outcome, send

RAILS = {"topology": "rail", "domains": 4, "gpus_per_domain": 4, "hosts_per_leaf": 2, "spines": 2,
         "link": {"rate": "400Gbps", "delay": "1us"}, "scale_up": {"rate": "3600Gbps", "relay": True}}
INCAST = send("4-15", 0, "300KB")
SWEEP = ("--policy", "ecmp,flowlet", "--sweep", "nic.mtu=1024,4096", "--seeds", 2)


def varied_runs(case):
    """Yields each run's exit status and arguments."""
    small = clos(4, 4, 3)
    yield 0, case.scenario(small, {"kind": "allreduce", "size": "1MB", "iterations": 3}, INCAST,
                           {"kind": "poisson", "size": "20KB", "load": 0.1},
                           routing={"policy": "conga"}, switch={"latency": "300ns"}), "--capture", "host5,spine1"
    yield 0, case.scenario(small, INCAST, nic={"congestion_control": "nscc", "entropy": "packet"},
                           switch={"pfc": {"enabled": False}, "trimming": True, "buffer": "500KB"})
    yield 0, case.scenario(small, INCAST, switch={"flow_control": "credits"}, nic=NO_CC)
    yield 0, case.scenario(RAILS, {"kind": "training", "model": "llama3-8b", "shape": {"layers": 2}, "tp": 4, "pp": 2,
                                   "flops": "400TFLOPS", "shrink": 512, "jitter": "2%"})
    yield 0, case.scenario(clos(4, 4, 2, planes=2), {"kind": "alltoall", "size": "1MB"}, nic={"timeout": "200us"},
                           events=[{"at": "10us", "switch": "spine0", "state": "down"}])
    yield 1, case.scenario(small, {"kind": "allgather", "size": "1MB"}, nic={"timeout": "100us", "retries": 1},
                           events=[{"at": "5us", "link": ["host9", "leaf2"], "state": "down"}])
    yield 1, case.scenario(small, INCAST, time_limit="33us")
    # Packets that are under way for many windows, and flows that start each other across parts.
    chain = case.write("chain.cm", "Nodes 16\nConnections 3\nTriggers 2\n"
                                   "1->14 id 1 start 0 size 200000 recv_done_trigger 1\n"
                                   "6->9 id 2 trigger 1 size 9000 send_done_trigger 2\n"
                                   "12->0 id 3 trigger 2 size 200000\n"
                                   "trigger id 1 oneshot\ntrigger id 2 oneshot\n")
    yield 0, case.scenario(clos(4, 4, 2, delay="300ns", uplink={"delay": "20us"}), INCAST, {"kind": "file", "path": str(chain)},
                           routing={"policy": "letflow"}, switch={"pfc": {"watchdog": "20us"}}, nic={"timeout": "300us"},
                           events=[{"at": "30us", "host": "host0", "state": "storm", "for": "80us"},
                                   {"at": "5us", "link": ["leaf1", "spine0"], "state": "flap", "period": "9us", "for": "60us"}])
    yield 0, ROOT / "configs/detours.yaml", "--set", "workload=[{kind: send, from: 0-1, to: 2-3, size: 1MB}]"
    yield 1, ROOT / "configs/deadlock.yaml"


def everything_in(runs):
    """All of a result that may not depend on how it was run."""
    files = {str(path.relative_to(runs[0].out)): path.read_bytes() for path in runs[0].out.rglob("*")
             if path.is_file() and path.name not in ("result.json", "manifest.json")}
    return [outcome(run) for run in runs], files
