"""Every warning that reaches the terminal is also in result.json and in the report."""
import json
import os

from kit import PCAPS, Case, clos, main, send
from report_test import data_of

PREFIX = "railfab: warning: "


class Warnings(Case):
    def kept(self, *arguments):
        """The runs and the printed warnings, which the result and its report must also list."""
        runs = self.runs(*arguments)
        printed = [line.removeprefix(PREFIX) for line in runs[0].stderr.splitlines()
                   if line.startswith(PREFIX)]
        self.assertEqual(json.loads((runs[0].out / "result.json").read_text())["warnings"], printed)
        self.assertEqual(data_of(runs[0])["overview"]["warnings"], printed)
        return runs, printed

    def cut_capture(self, name):
        return self.write(name, (PCAPS / "edge/ecn-codepoints.pcap").read_bytes()[:-5])

    def test_a_cut_capture_is_named_once_on_the_terminal_and_in_every_run(self):
        capture = self.cut_capture("cut.pcap")
        runs, printed = self.kept("replay", capture, "--seeds", 2, "--policy", "ecmp,flowlet")
        (warning,) = [line for line in printed if "cut.pcap" in line]
        self.assertEqual([run["warnings"].count(warning) for run in runs], [1] * 4)

    def test_a_name_that_is_not_utf8_loses_no_warning(self):
        run = self.one("replay", self.cut_capture(os.fsdecode(b"caf\xe9.pcap")))
        self.assertIn("caf?.pcap", " ".join(run["warnings"]))

    def test_a_workload_that_a_replay_leaves_out_is_named_in_the_run(self):
        fabric = self.scenario(clos(2, 4, 2), send(0, 1, 1))
        (run,), _ = self.kept("replay", PCAPS / "edge/ecn-codepoints.pcap", "--fabric", fabric)
        self.assertIn("is left out", " ".join(run["warnings"]))

    def test_skipped_combinations_and_the_baseline_are_in_the_result(self):
        path = self.scenario(clos(1, 2, 0), send(0, 1, 1))
        saved = self.write("result.json", json.dumps({**self.ask("run", path), "version": "0.0.7"}))
        _, printed = self.kept("run", path, "--sweep", "fabric.hosts_per_leaf=2,1",
                               "--baseline", saved)
        self.assertIn("skipped fabric.hosts_per_leaf=1", printed[0])
        self.assertIn("version 0.0.7", printed[1])


if __name__ == "__main__":
    main()
