"""`--fabric`, repeated: several scenarios' fabrics and settings on one workload."""
import json

from kit import NO_CC, NVLINK, PCAPS, Case, clos, main, outcome, rails, send, wire_us

RING = PCAPS / "softroce-allreduce-4.pcap.zst"
MESSAGES = "--mode", "messages", "--gaps", 0
SIZE = 4 << 20


class Comparing(Case):
    def file(self, name, **sections):
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(sections))
        return path

    def fabric(self, name, fabric=clos(2, 2, 2), **sections):
        return "--fabric", self.file(name, fabric=fabric, nic=NO_CC, **sections)

    def job(self, *workload, **sections):
        return self.file("job.yaml", workload=workload or [send(0, 2, SIZE)], **sections)

    def slow_and_fast(self):
        return *self.fabric("slow.yaml", clos(2, 2, 2, "100Gbps")), *self.fabric("fast.yml")

    def settings(self, *arguments):
        return [row["settings"] for row in self.ask(*arguments, "--seeds", 1)["summary"]]

    def test_each_fabric_runs_the_one_workload(self):
        own = [send(1, 3, 1)]
        slow, fast = self.runs("run", self.job(),
                               *self.fabric("slow.yaml", clos(2, 2, 2, "100Gbps"), workload=own),
                               *self.fabric("fast.yml"), "--seeds", 1)
        self.assertEqual((slow["settings"], fast["settings"]),
                         ({"fabric": "slow"}, {"fabric": "fast"}))
        self.assertNear(slow["completion_us"], wire_us(SIZE, gbps=100) + 8, 0.05)
        self.assertNear(fast["completion_us"], wire_us(SIZE) + 8, 0.05)
        again = self.one("run", slow.folder / "scenario.yaml")
        self.assertEqual(outcome(again), {**outcome(slow), "settings": {}})

    def test_a_replay_compares_them_in_one_table(self):
        text = self.call("replay", RING, *MESSAGES, *self.slow_and_fast(), "--seeds", 3).stdout
        self.assertRegex(text, r"policy +fabric .*\necmp +slow .*\necmp +fast .*fastest")

    def test_fabrics_with_policies_of_their_own_are_ranked(self):
        rows = self.ask("run", self.job(), *self.fabric("a.yaml", clos(2, 2, 2, "100Gbps")),
                        *self.fabric("b.yaml", routing={"policy": "flowlet"}),
                        "--seeds", 3)["summary"]
        self.assertEqual([(row["policy"], row["versus_fastest"]["verdict"]) for row in rows],
                         [("ecmp", "significant"), ("flowlet", "fastest")])

    def test_with_several_policies_the_fabrics_still_compete(self):
        """Under one leaf no policy has a choice, so those two rows tie."""
        slow, one_leaf = clos(2, 2, 2, "100Gbps"), clos(1, 4, 0)
        rows = self.ask("run", self.job(), *self.fabric("slow.yaml", slow),
                        *self.fabric("leaf.yaml", one_leaf), "--policy", "ecmp,spray",
                        "--seeds", 3)["summary"]
        self.assertEqual([row["versus_fastest"]["verdict"] for row in rows],
                         ["significant", "tie"] * 2)

    def test_one_fabric_replaces_the_scenarios_own(self):
        run = self.one("run", self.job(fabric=clos(2, 2, 2)),
                       *self.fabric("slow.yaml", clos(2, 2, 2, "100Gbps")))
        self.assertNear(run["completion_us"], wire_us(SIZE, gbps=100) + 8, 0.05)
        self.assertEqual(run["settings"], {})

    def test_settings_come_from_the_fabric_and_the_rest_is_warned_of(self):
        run = self.one("run", self.job(nic={"mtu": 1024}), *self.fabric("a.yaml"))
        self.assertEqual(run["packets"]["data_hops"], 3 * SIZE // 4096)
        self.assertIn("`nic' is left out", run.stderr)
        self.assertEqual(self.one("run", self.job(nic=NO_CC), *self.fabric("a.yaml")).stderr, "")

    def test_set_sweep_and_policy_apply_to_each(self):
        runs = self.runs("run", self.job(), *self.slow_and_fast(), "--policy", "ecmp,flowlet",
                         "--seeds", 1, "--sweep", "nic.mtu=1024,2048",
                         "--set", "workload.0.size=8192")
        self.assertEqual([(run["policy"], run["settings"], run["packets"]["data_hops"])
                          for run in runs],
                         [(policy, {"fabric": name, "nic.mtu": mtu}, 3 * 8192 // mtu)
                          for policy in ("ecmp", "flowlet") for name in ("slow", "fast")
                          for mtu in (1024, 2048)])

    def test_equal_names_are_told_apart(self):
        names = "a/net.yaml", "b/net.yaml", "b/400.yaml", "c.yaml", "c.json"
        found = self.settings("run", self.job(),
                              *(word for name in names for word in self.fabric(name)))
        self.assertEqual([each["fabric"] for each in found],
                         ["a/net", "b/net", "400", f"{self.scratch}/c.yaml",
                          f"{self.scratch}/c.json"])
        self.assertIn("given twice", self.refusal("run", self.job(), *self.fabric("c.yaml") * 2))

    def test_a_workloads_file_is_found_beside_its_own_scenario(self):
        (self.scratch / "flows.csv").write_text("src,dst,bytes,start_ns\n0,2,4096,0\n")
        run = self.one("run", self.job({"kind": "file", "path": "flows.csv"}),
                       *self.fabric("elsewhere/a.yaml"))
        self.assertEqual(run["messages"]["bytes"], 4096)

    def test_other_ranks_are_refused(self):
        fabrics = *self.fabric("small.yaml"), *self.fabric("large.yaml", clos(2, 4, 2))
        work = {"kind": "allreduce", "size": 4096}
        self.assertRegex(self.refusal("run", self.job(work), *fabrics), "has 4 hosts and .* has 8")
        self.assertEqual(len(self.settings("run", self.job({**work, "ranks": "0-3"}), *fabrics)), 2)

    def test_other_servers_are_warned_of(self):
        done = self.call("run", self.job(),
                         *self.fabric("rail.yaml", rails(2, 2, 2, 2, scale_up=NVLINK)),
                         *self.fabric("clos.yaml"), "--seeds", 1)
        self.assertIn("clos.yaml has none", done.stderr)

    def test_a_replay_refuses_different_workloads_beside_it(self):
        fabrics = *self.fabric("a.yaml", workload=[send(0, 1, 1)]), *self.fabric("b.yaml")
        command = "replay", RING, *MESSAGES, *fabrics
        self.assertIn("different workloads", self.refusal(*command))
        self.assertEqual(len(self.settings(*command, "--set", "workload=[]")), 2)

    def test_a_bad_fabric_is_an_error_that_names_it(self):
        good = self.fabric("good.yaml")
        self.assertIn("bad.yaml", self.refusal("run", self.job(), *good,
                                               *self.fabric("bad.yaml", clos(2, 2, 2, "fast"))))
        self.assertIn("tiny.yaml", self.refusal("run", self.job(), *good,
                                                *self.fabric("tiny.yaml", clos(1, 2, 0))))
        self.assertIn("gone.yaml",
                      self.refusal("replay", RING, *good, "--fabric", self.scratch / "gone.yaml"))
        self.assertIn("has no workload", self.refusal("run", good[1], *good))

    def test_resume_notices_an_edit_to_any_fabric(self):
        command = "run", self.job(), *self.slow_and_fast(), "--seeds", 1, "-o", self.scratch / "out"
        self.call(*command)
        self.assertEqual(self.ask(*command, "--resume")["resumed_runs"], 2)
        self.fabric("fast.yml", clos(2, 2, 1))
        self.assertIn("scenario", self.refusal(*command, "--resume"))


if __name__ == "__main__":
    main()
