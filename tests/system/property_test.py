"""Any scenario is refused or completes, never beats its ideal, and gives figures that agree.

RAILFAB_SCENARIOS=FIRST-LAST tries other seeds than the usual ones, such as 1-20000.
"""
import json
import os
import re
import shutil
import subprocess

from kit import RAILFAB, SANITIZED, Case, main
from scenario_generator import generate

USUAL_SEEDS = "1-100" if SANITIZED else "1-400"
FIRST, LAST = map(int, os.environ.get("RAILFAB_SCENARIOS", USUAL_SEEDS).split("-"))
ROUNDING_US = 0.002
# Counters are read at the end of a lookahead window, which the longest link here bounds.
WINDOW_US = 5.1


class Properties(Case):
    def check_times(self, run):
        self.assertEqual(run["status"], "completed")
        self.assertEqual(run["messages"]["completed"], run["messages"]["count"])
        self.assertGreaterEqual(run["completion_us"] + ROUNDING_US, run["ideal_us"])
        for entry in run["workloads"]:
            if not entry["background"]:
                self.assertGreaterEqual(entry["time_us"] + ROUNDING_US, entry["ideal_us"])
                self.assertLessEqual(entry["time_us"], run["completion_us"] + ROUNDING_US)
        times = run["messages"]["time_us"]
        ordered = [times["min"], times["p50"], times["p99"], times["max"]]
        self.assertEqual(ordered, sorted(ordered))
        self.assertLessEqual(times["max"], run["completion_us"] + ROUNDING_US)

    def check_packets(self, run, scenario):
        packets, links = run["packets"], run.table("links")
        self.assertLessEqual(packets["delivered"] + packets["dropped"], packets["sent"])
        self.assertEqual(packets["dropped"], sum(run["drops"].values()))
        self.assertEqual(packets["dropped"], sum(int(link["dropped"]) for link in links))
        self.assertLessEqual(packets["retransmitted"], packets["sent"])
        self.assertEqual(packets["timeouts"] > 0,
                         "timeout" in [finding["kind"] for finding in run["findings"]])
        lossless = scenario["switch"].get("pfc", {}) == {} and not scenario["events"]
        if lossless and all(entry.get("dscp") != 0 for entry in scenario["workload"]):
            self.assertLessEqual(set(run["drops"]), {"queue_full"})  # CNPs are in a lossy class

    def check_links(self, run, scenario):
        """No counter outlasts the run, whose time starts with its first message."""
        messages = run.table("messages")
        first_us = min((float(row["start_us"]) for row in messages), default=0)
        latest_start_us = 23  # the generator's `start` and `skew`
        end_us = max(first_us, latest_start_us) + run["completion_us"] + WINDOW_US
        fastest_gbps = 800 if "uplink" in scenario["fabric"] else 400
        for link in run.table("links"):
            self.assertLessEqual(float(link["mean_queue_bytes"]), int(link["peak_queue_bytes"]))
            self.assertLessEqual(float(link["paused_us"]), end_us)
            if "reducer" not in link["from"] + link["to"]:
                self.assertLessEqual(int(link["bytes"]) * 8 / fastest_gbps / 1000, end_us)
        for sample in run.table("timeline"):
            self.assertLessEqual(float(sample["time_us"]), end_us)
        for finding in run["findings"]:
            for percent in re.findall(r"(?:busy for|:) ([\d.]+)%", finding["text"]):
                self.assertLessEqual(float(percent), 100, finding["text"])
        for event in run["events"]:
            self.assertBetween(event["bandwidth_left"], 0, 1)

    def check_messages(self, run, scenario):
        """A message on a single path takes at least its time alone on that path."""
        nic, routing = scenario["nic"], scenario["routing"]
        if scenario["events"] or "uplink" in scenario["fabric"] or "groups" in scenario["fabric"]:
            return
        if "entropy" in nic or "queue_pairs" in nic or "planes" in scenario["fabric"]:
            return
        for row in run.table("messages") if routing["policy"] in ("ecmp", "planned") else []:
            self.assertGreaterEqual(float(row["time_us"]) + ROUNDING_US, float(row["ideal_us"]))

    def runs_or_is_refused(self, seed):
        scenario = generate(seed)
        path = self.write("scenario.yaml", json.dumps(scenario))
        out = path.parent / "out"
        done = subprocess.run([RAILFAB, "run", path, "--seed", str(seed), "--threads", "1",
                               "--json", "-o", out], capture_output=True, text=True, check=False)
        self.assertNotIn("Sanitizer", done.stderr)
        if done.returncode == 2:
            self.assertIn("scenario.yaml", done.stderr)
            self.refusal("validate", path)
        else:
            self.assertEqual(done.returncode, 0, done.stderr)
            (run,) = self.runs_in(out, done)
            self.check_times(run)
            self.check_packets(run, scenario)
            self.check_links(run, scenario)
            self.check_messages(run, scenario)
        shutil.rmtree(path.parent)
        return done.returncode == 0

    def test_generated_scenarios(self):
        ran = 0
        for seed in range(FIRST, LAST + 1):
            with self.subTest(seed=seed, scenario=json.dumps(generate(seed))):
                ran += self.runs_or_is_refused(seed)
        self.assertGreater(ran, 0.7 * (LAST - FIRST), "too many scenarios were refused")


if __name__ == "__main__":
    main()
