"""Whether time and memory grow in step with each kind of input, from a usual size to ten times that."""
from page import Table, Target
from spending import clos, spend, write_scenario

SMALL = clos(8, 16, 16)
ONE = [{"kind": "send", "from": 0, "to": 1, "size": 1}]


def pairs(count):
    return ((flow % 128, (flow + 1 + flow // 128 % 127) % 128, flow) for flow in range(count))


def from_file(folder, text, **entry):
    (folder / "input").write_text(text)
    return {"fabric": SMALL, "workload": [{"kind": "file", "path": "input", **entry}]}


def entries(count, _):
    return {"fabric": SMALL, "workload": [{"kind": "send", "from": source, "to": to, "size": "64KiB"}
                                          for source, to, _ in pairs(count)]}


def hosts(count, _):
    return {"fabric": clos(count // 64, 64, 16), "workload": [
        {"kind": "permutation", "size": "16KiB", "ranks": list(range(count)), "stragglers": {f"0-{count - 1}": "1us"}}]}


def graph(count, _):
    names = [f"s{number}" for number in range(count // 32)]
    links = [[f"host{host}", names[host // 32]] for host in range(count)] + [[name, "top"] for name in names]
    return {"fabric": {"topology": "graph", "link": {"rate": "400G"}, "links": links,
                       "nodes": {"hosts": count, "switches": [*names, "top"]}}, "workload": ONE}


def topology_file(count, folder):
    top = count + count // 32
    links = [(host, count + host // 32) for host in range(count)] + [(leaf, top) for leaf in range(count, top)]
    (folder / "input").write_text(f"{top + 1} {top + 1 - count} {len(links)}\n{' '.join(map(str, range(count, top + 1)))}\n"
                                  + "".join(f"{a} {b} 400Gbps 1us 0\n" for a, b in links))
    return {"fabric": {"topology": "file", "path": "input"}, "workload": ONE}


def overrides(count, _):
    return {"fabric": clos(count, 4, 2), "workload": ONE,
            "switch": {"overrides": {f"leaf{leaf}": {"up": {"ecn": {"min": 1000 + leaf}}} for leaf in range(count)}}}


def events(count, _):
    return {"fabric": SMALL, "workload": [{**ONE[0], "to": 127, "iterations": count, "compute": "2ms"}],
            "events": [{"at": f"{2 * number}ms", "for": "1ms", "link": ["leaf1", f"spine{number % 16}"], "state": "down"}
                       for number in range(count)]}


def flow_csv(count, folder):
    return from_file(folder, "src,dst,bytes,start_ns\n" + "".join(f"{a},{b},1000,{10 * n}\n" for a, b, n in pairs(count)))


def htsim_matrix(count, folder):
    return from_file(folder, f"Nodes 128\nConnections {count}\n" + "".join(
        f"{a}->{b} id {n + 1} start {10_000 * n} size 1000\n" for a, b, n in pairs(count)))


def drawn_flows(count, folder):
    return from_file(folder, "0 0\n20000 100\n", duration=f"{count}us")


def simai_layers(count, folder):
    return from_file(folder, "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 8 ep: 1 pp: 1 vpp: 1 ga: 1 all_gpus: 8 "
                     f"checkpoints: 0 checkpoint_initiates: 0\n{count}\n" + "".join(
                         f"a -1 1 ALLREDUCE {8 * layer + 8} 1 NONE 0 1 NONE 0 1\n" for layer in range(count)), ranks="0-7")


def iterations(count, _):
    return {"fabric": SMALL, "workload": [{"kind": "allreduce", "size": "64KiB", "ranks": "0-31", "iterations": count}]}


def poisson(count, _):
    return {"fabric": SMALL, "workload": [{"kind": "poisson", "load": "30%", "size": "64KB"}], "time_limit": f"{count}us"}


def training(count, _):
    return {"fabric": SMALL, "workload": [{"kind": "training", "flops": "400TFLOPS", "pp": 2, "ranks": "0-15", "sequence": 8,
                                           "shape": {"layers": 8, "hidden": 64, "heads": 4}, "global_batch": count}]}


def seeds(count, _):
    return {"fabric": clos(2, 2, 2), "workload": ONE, "options": ["--seeds", count]}


# What grows, its usual size, and a function from a size and a folder to a scenario.
KINDS = (("Entries of a workload", 400, entries), ("Hosts, all listed and all stragglers", 3200, hosts),
         ("Links of a graph", 3200, graph), ("Links in a topology file", 3200, topology_file),
         ("Switches, each with an override", 400, overrides), ("Events", 100, events),
         ("Flows in a CSV file", 20_000, flow_csv), ("Flows in an htsim file", 20_000, htsim_matrix),
         ("Microseconds of drawn flows", 100, drawn_flows), ("Layers in a SimAI file", 400, simai_layers),
         ("Iterations of a collective", 20, iterations), ("Microseconds of `poisson`", 400, poisson),
         ("Sequences in a training step", 640, training), ("Seeds", 100, seeds))


def cost(bench, make, count):
    folder = bench.scratch("growth")
    scenario = make(count, folder)
    options = scenario.pop("options", [])
    write_scenario(folder / "scenario.yaml", scenario)
    return spend([bench.binaries / "railfab", "run", "scenario.yaml", "--json", "--threads", 1, "-o", "out", *options], folder)


def compare(bench, make, usual):
    small, large = cost(bench, make, usual), cost(bench, make, 10 * usual)
    return {"cpu_s": large.cpu_s, "cpu_ratio": large.cpu_s / small.cpu_s,
            "mb": large.megabytes, "memory_ratio": large.megabytes / small.megabytes}


def measure(bench):
    return {"growth": {name: {"usual": usual, **bench.medians(name, lambda m=make, u=usual: compare(bench, m, u))}
                       for name, usual, make in KINDS}}


def report(result):
    found = result["growth"]
    yield Table("Ten times the input", ["What grows", "From", "To", "CPU time", "Peak memory"],
                [[name, f"{row['usual']:,}", f"{10 * row['usual']:,}", f"{row['cpu_ratio']:.1f}×, to {row['cpu_s']:.2f} s",
                  f"{row['memory_ratio']:.1f}×, to {row['mb']:.0f} MB"] for name, row in found.items()])
    yield Target("CPU time for ten times the input, at worst", max(row["cpu_ratio"] for row in found.values()), "{:.1f}×", at_most=15)
