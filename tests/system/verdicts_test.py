"""Verdicts: what is ranked, what is not and why, and that the suggested commands give an answer."""
import json
import os
import shutil
import subprocess

from capture_kit import WRITE, message, paced, pcap
from kit import BIN, NO_CC, NVLINK, PCAPS, ROOT, Case, clos, main, rails, send

RING = PCAPS / "softroce-allreduce-4.pcap.zst"
RATES = ("--sweep", "fabric.link.rate=100Gbps,400Gbps")
POLICIES = ("--policy", "ecmp,spray")
TRAINING = {"kind": "training",
            "shape": {"layers": 2, "hidden": 256, "heads": 4, "vocabulary": 256},
            "sequence": 128, "flops": "1TFLOPS"}


def verdicts(result):
    return [row["versus_fastest"] and row["versus_fastest"]["verdict"] for row in result["summary"]]


def causes(result):
    return [row.get("unranked_causes") for row in result["summary"]]


class VerdictCase(Case):
    def compare(self, *arguments):
        return self.ask(*arguments, defaults=True)

    def answer(self, result):
        """Runs the command that the first row suggests, through a shell."""
        row = result["summary"][0]
        self.assertTrue(row["unranked"].endswith(row["suggested_command"]), row)
        done = subprocess.run(row["suggested_command"], shell=True, capture_output=True, text=True,
                              check=False,
                              cwd=self.scratch,
                              env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"})
        self.assertEqual(done.returncode, 0, done.stderr)
        answer = json.loads(done.stdout)
        self.assertNotIn(None, verdicts(answer), answer["summary"])
        self.assertNotIn("untested", verdicts(answer))
        return answer

    def flows(self, *rows):
        text = "src,dst,bytes,start_ns\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
        return {"kind": "file", "path": str(self.write("flows.csv", text))}

    def incast(self):
        """Four senders put 4 MiB into one link, each at its line rate, in a lossy class."""
        frames = [frame for source in (1, 2, 3, 4)
                  for frame in paced(message(source, 5, 1 << 20, 0, WRITE, 4096, tos=0),
                                     step_ns=84)]
        return self.write("incast.pcap", pcap(sorted(frames)))


class Seeds(VerdictCase):
    def test_a_comparison_has_five_and_a_lone_run_one(self):
        path = self.scenario(clos(1, 2, 0), send(0, 1, "1MB"))
        self.assertEqual(len(self.compare("run", path)["runs"]), 1)
        result = self.compare("run", path, *RATES)
        self.assertEqual([run["seed"] for run in result["runs"]], [1, 2, 3, 4, 5] * 2)
        # Every seed gives the same time here.
        self.assertEqual(verdicts(result), ["significant", "fastest"])
        self.assertIn("fabric.link.rate=400Gbps is fastest", result["headline"])

    def test_one_seed_names_no_winner(self):
        path = self.scenario(clos(2, 2, 2), send(0, 2, "1MB"))
        for options in RATES, POLICIES, (*RATES, *POLICIES):
            result = self.compare("run", path, *options, "--seeds", 1)
            self.assertEqual(set(verdicts(result)), {"untested"})
            self.assertNotIn("fastest", result["headline"])


class Work(VerdictCase):
    def test_other_work_is_not_ranked(self):
        path = self.scenario(clos(2, 2, 2), send(0, 2, 4096), {"kind": "allreduce", "size": 4096})
        for sweep in ("workload.0.size=1,2", "workload.1.size=4096,8192",
                      "workload.1.ranks=0-1,0-3",
                      "workload.1.iterations=1,2", "workload.1.kind=allreduce,allgather",
                      "fabric.leaves=2,3"):
            result = self.compare("run", path, "--sweep", sweep, "--seeds", 2)
            self.assertEqual(causes(result), [["other_work"]] * 2, sweep)
            self.assertEqual(verdicts(result), [None, None])

    def test_another_way_to_do_the_same_work_is_ranked(self):
        path = self.scenario(clos(2, 4, 2), {"kind": "allreduce", "size": "64KiB", "ranks": "0-3"})
        for sweep in ("workload.0.algorithm=ring,tree", "workload.0.order=listed,random",
                      "workload.0.channels=1,2",
                      "workload.0.ranks=0-3,2-5", "fabric.leaves=2,3"):
            self.assertNotIn(None, verdicts(self.compare("run", path, "--sweep", sweep, "--seeds",
                                                         2)), sweep)

    def test_each_size_has_a_ranking_of_its_own(self):
        path = self.scenario(clos(1, 2, 0), send(0, 1, 1))
        result = self.compare("run", path, "--sweep", "workload.0.size=100KB,1MB", *RATES)
        self.assertEqual(verdicts(result), ["significant", "fastest"] * 2)

    def test_files_are_the_same_work_if_their_flows_are(self):
        first, second, other = (0, 1, 9, 0), (1, 2, 9, 0), (2, 1, 9, 0)
        files = [self.flows(*rows)["path"]
                 for rows in ([first, second], [second, first], [first, other])]
        path = self.scenario(clos(1, 3, 0), {"kind": "file", "path": files[0]})
        result = self.compare("run", path, "--sweep", "workload.0.path=" + ",".join(files))
        self.assertEqual(verdicts(result), ["tie", "tie", None])

    def test_training_at_different_batches_is_ranked_by_tokens(self):
        # The pipeline's bubble is a smaller share of a longer step.
        path = self.scenario(clos(1, 2, 0), {**TRAINING, "pp": 2})
        result = self.compare("run", path, "--sweep", "workload.0.global_batch=2,8", "--seeds", 2)
        small, large = (result["runs"][index]["training"][0] for index in (0, 2))
        self.assertLess(small["step_us"], large["step_us"])
        self.assertEqual(verdicts(result), ["significant", "fastest"])
        self.assertNear(result["summary"][0]["versus_fastest"]["slower_by"],
                        large["tokens_per_s"] / small["tokens_per_s"] - 1, 1e-6)

    def test_a_replay_that_lost_frames_is_not_ranked_or_near_its_ideal(self):
        result = self.compare("replay", self.incast(), "--sweep",
                              "switch.buffer=1MiB,64MiB,128MiB", "--seeds", 2)
        self.assertEqual(verdicts(result), [None, "tie", "tie"])
        self.assertIsNone(result["summary"][0]["over_ideal"])
        kinds = [finding["kind"] for finding in result["runs"][0]["findings"]]
        self.assertIn("drops", kinds)
        self.assertNotIn("near_ideal", kinds)
        self.answer(result)


class CannotTell(VerdictCase):
    def test_recorded_frames_and_messages(self):
        capture = shutil.copy(RING, self.fresh("it's a $(touch x); ring.zst"))
        for mode in (), ("--mult=2",), ("--mode", "messages"), ("--mode", "messages", "--gaps", 2):
            result = self.compare("replay", capture, *mode, *RATES, "--seeds", 2, "-o",
                                  self.fresh("out"))
            self.assertEqual(causes(result), [["recorded_times"]] * 2)
            self.assertNotIn("--output", result["summary"][0]["suggested_command"])
            self.assertEqual(verdicts(self.answer(result)), ["significant", "fastest"])
        self.assertFalse((self.scratch / "x").exists())

    def test_a_fabric_too_slow_for_the_recorded_times_is_ranked(self):
        result = self.compare("replay", self.incast(), *RATES, "--set", "switch.buffer=64MiB",
                              "--seeds", 2)
        self.assertEqual(verdicts(result), ["significant", "fastest"])

    def test_a_flow_file_whose_start_times_set_the_end(self):
        path = self.scenario(clos(1, 2, 0), self.flows((0, 1, 100000, 0), (0, 1, 100000, 10**7)))
        result = self.compare("run", path, *RATES, "--seeds", 1)
        self.assertEqual(causes(result), [["recorded_times"]] * 2)
        self.assertEqual(result["runs"][0]["recorded_us"], 10**4)
        self.assertEqual(verdicts(self.answer(result)), ["significant", "fastest"])

    def test_routing_with_no_choice_of_path(self):
        ring = {"kind": "allreduce", "size": "64KiB"}
        for fabric, work in ((clos(1, 4, 0), ring), (clos(2, 2, 1), ring),
                             (clos(2, 4, 2), send(0, 1, 9000)),
                             (rails(4, 2, 4, 2, scale_up=NVLINK), send(0, 6, 9000))):
            result = self.compare("run", self.scenario(fabric, work, nic=NO_CC), *POLICIES,
                                  "--seeds", 2)
            self.assertEqual(causes(result), [["no_path_choice"]] * 2)
            self.assertGreater(self.answer(result)["runs"][0]["path_choices"], 0)

    def test_rails_from_a_topology_file(self):
        # SimAI's format: 4 GPUs, NVSwitches 4 and 5, leaves 6 and 7, and spines 8 and 9.
        links = [f"{gpu} {4 + gpu // 2} 2880Gbps 0.000025ms 0" for gpu in range(4)]
        links += [f"{gpu} {6 + gpu % 2} 400Gbps 0.0005ms 0" for gpu in range(4)]
        links += [f"{leaf} {spine} 400Gbps 0.0005ms 0" for leaf in (6, 7) for spine in (8, 9)]
        cables = self.write("rails", "\n".join(["10 2 2 4 12 H100", "4 5 6 7 8 9", *links, ""]))
        for kind, change in ("alltoall", "scale_up.relay=false"), ("allreduce", "scale_up=none"):
            path = self.scenario({"topology": "file", "path": str(cables)},
                                 {"kind": kind, "size": "64KiB"}, hardware="typical")
            result = self.compare("run", path, *POLICIES, "--seeds", 2)
            self.assertIn(change, result["summary"][0]["suggested_command"])
            self.assertGreater(self.answer(result)["runs"][0]["path_choices"], 0)

    def test_a_swept_routing_key_is_routing_too(self):
        path = self.scenario(clos(2, 2, 1), send(0, 2, 9000), routing={"policy": "flowlet"})
        result = self.compare("run", path, "--sweep", "routing.flowlet_gap=1us,9us")
        self.assertEqual(causes(result), [["no_path_choice"]] * 2)

    def test_only_the_settings_without_a_choice_go_unranked(self):
        path = self.scenario(clos(2, 2, 1), send(0, 2, 9000))
        result = self.compare("run", path, *POLICIES, "--sweep", "fabric.spines=1,2", "--seeds", 2)
        self.assertEqual(causes(result), [["no_path_choice"], None] * 2)
        self.assertIn("with fabric.spines=2", result["headline"])
        self.answer(result)

    def test_replayed_messages_that_are_relayed_onto_one_rail(self):
        fabric = self.scenario(rails(4, 4, 4, 2), hardware="typical")
        result = self.compare("replay", RING, "--fabric", fabric, "--mode", "messages", *POLICIES,
                              "--seeds", 2)
        self.assertGreater(self.answer(result)["runs"][0]["path_choices"], 0)

    def test_fabrics_with_their_own_policies_are_rivals_and_are_changed_one_at_a_time(self):
        work = self.scenario(clos(2, 2, 2), send(0, 2, "100KB"))
        slow = self.scenario(clos(2, 2, 1, "100Gbps"))
        fast = self.scenario(rails(2, 2, 1, 2), routing={"policy": "flowlet"})
        command = ("run", work, "--fabric", slow, "--fabric", fast)
        self.assertEqual(verdicts(self.compare(*command)), ["significant", "fastest"])
        # A fabric that stalls leaves only the policies on the one with a single spine to compare.
        cut = self.scenario(clos(2, 2, 2), events=[{"at": "0us", "host": "host2", "state": "down"}])
        rows = self.ask("run", work, "--fabric", slow, "--fabric", cut, *POLICIES,
                        status=1)["summary"]
        self.assertIn(str(slow), rows[0]["suggested_command"])
        self.assertNotIn(str(cut), rows[0]["suggested_command"])

    def test_one_command_mends_both_causes(self):
        command = ("replay", RING, "--fabric", self.scenario(clos(2, 4, 2)), "--placement",
                   "packed", *POLICIES)
        result = self.compare(*command, "--seeds", 2)
        self.assertEqual(causes(result), [["recorded_times", "no_path_choice"]] * 2)
        self.answer(result)
        self.assertRegex(self.call(*command).stdout,
                         r"\n  railfab replay .* --topspeed --placement spread\n")


class Baseline(VerdictCase):
    def test_other_work_in_any_entry_is_refused(self):
        path = self.scenario(clos(2, 2, 2), send(0, 2, 9000), {"kind": "permutation", "size": 9000},
                             {"kind": "poisson", "size": 100, "load": 0.01})
        gate = ("run", path, "--baseline", self.one("run", path).out)
        self.assertEqual(self.call(*gate, "--set", "workload.1.channels=2", "--tolerance",
                                   "100%").stderr, "")
        self.assertIn("workload[1] has size_bytes 100 against 9000",
                      self.refusal(*gate, "--set", "workload.1.size=100"))
        self.assertIn("workload[2] has load", self.refusal(*gate, "--set", "workload.2.load=0.02"))
        self.assertIn("--seed 1 --seeds 1", self.refusal(*gate, "--seed", 2))

    def test_other_captures_are_refused(self):
        first, second = (self.write("a.pcap",
                                    pcap(paced(message(1, 2, 9000, 0)) + paced(message(*pair, 9000,
                                                                                       0))))
                         for pair in ((3, 2), (3, 1)))
        for mode in "frames", "messages":
            gate = ("--mode", mode, "--baseline", self.one("replay", first, "--mode", mode).out)
            self.call("replay", shutil.copy(first, self.fresh("b.pcap")), *gate)
            self.assertIn("other traffic", self.refusal("replay", second, *gate))
            self.assertIn("loops 2 against 1", self.refusal("replay", first, *gate, "--loop", 2))

    def test_losing_more_frames_is_a_regression(self):
        replay = ("replay", self.incast(), "--set")
        gate = self.one(*replay, "switch.buffer=64MiB").out
        self.assertIn("more frames", self.call(*replay, "switch.buffer=1MiB", "--baseline", gate,
                                               status=3).stdout)

    def test_another_version_is_named(self):
        path = self.scenario(clos(1, 2, 0), send(0, 1, 1))
        saved = self.write("result.json", json.dumps({**self.ask("run", path), "version": "0.0.7"}))
        self.assertIn("version 0.0.7", self.call("run", path, "--baseline", saved).stderr)

    def test_a_result_that_lists_no_work_is_checked_by_its_figures(self):
        old = ROOT / "tests/fixtures/release-0.1.0/result"
        gate = ("run", old / "scenario.yaml", "--baseline", old)
        self.assertIn("version (0.1.0)", self.call(*gate, "--tolerance", "900%").stderr)
        self.assertIn("size_bytes 1024 against 16384",
                      self.refusal(*gate, "--set", "workload.0.size=1KiB"))


if __name__ == "__main__":
    main()
