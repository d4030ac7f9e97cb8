"""railfab trace: the paths that there are, and the one that a run really takes."""
import kit
from kit import clos, send

THREE_TIERS = clos(2, 2, 2, pods=2, cores=4)


class Trace(kit.Case):
    def paths(self, fabric, source, to):
        return sorted(self.ask("trace", self.scenario(fabric), source, to)["paths"])

    def test_there_is_a_path_through_each_spine_and_parallel_cables_make_one(self):
        fabric = clos(2, 2, 3, uplink={"count": 2})
        self.assertEqual(self.paths(fabric, "host0", "host1"), [["leaf0"]])
        self.assertEqual(self.paths(fabric, 3, 0),
                         [["leaf1", f"spine{number}", "leaf0"] for number in range(3)])

    def test_only_paths_between_pods_cross_the_cores(self):
        self.assertEqual([len(path) for path in self.paths(THREE_TIERS, 0, 2)], [3, 3])
        self.assertEqual(self.paths(THREE_TIERS, 0, 7), [
            ["leaf0", f"spine{core // 2}", f"core{core}", f"spine{2 + core // 2}", "leaf3"]
            for core in range(4)])

    def test_the_traced_flow_goes_where_a_run_sends_it(self):
        scenario, taken = self.scenario(THREE_TIERS, send(1, 6, 100)), set()
        for run in self.runs("run", scenario, "--policy", "ecmp,flowlet", "--seeds", 6):
            flow = self.ask("trace", scenario, 1, 6, "--seed", run["seed"],
                            "--set", f"routing.policy={run['policy']}")["flow"]
            path = " ".join(hop["switch"] for hop in flow["hops"])
            self.assertEqual(path, run.table("messages")[0]["path"])
            self.assertEqual(flow["hops"][-1]["to"], "host6")
            taken.add(path)
        self.assertGreater(len(taken), 2)

    def test_the_source_port_chooses_the_spine_and_the_dscp_the_priority(self):
        scenario = self.scenario(clos(2, 1, 2))
        hops = [self.ask("trace", scenario, 0, 1, "--source-port", port, "--dscp", 48)["flow"]["hops"][0]
                for port in range(12)]
        self.assertEqual({(hop["to"], hop["priority"]) for hop in hops}, {("spine0", 6), ("spine1", 6)})

    def test_the_text_says_why(self):
        text = self.call("trace", self.scenario(clos(2, 1, 4)), 0, 1).stdout
        self.assertIn("4 paths from host0 to host1", text)
        self.assertRegex(text, "ecmp chose port .* 25%")

    def test_ends_that_are_not_two_hosts_are_refused(self):
        scenario = self.scenario(clos(2, 1, 1))
        for wrong in "host2", "2", "leaf0":
            self.assertIn("host0 to host1", self.refusal("trace", scenario, 0, wrong))
        self.assertIn("different", self.refusal("trace", scenario, 0, "host0"))
        self.assertIn("two hosts", self.refusal("trace", scenario, 0))


if __name__ == "__main__":
    kit.main()
