"""A slip is refused, and a figure whose input is missing is left out."""
from kit import PCAPS, Case, clos, main, send

TRAINING = {"kind": "training", "sequence": 16, "flops": "1TFLOPS",
            "shape": {"layers": 1, "hidden": 64, "heads": 2, "vocabulary": 64}}
CAPTURE = PCAPS / "softroce-allreduce-4.pcap.zst"


class Slips(Case):
    def small(self, **sections):
        return self.scenario(clos(2, 2, 2), send(0, 2, 1), **sections)

    def test_a_swept_value_that_is_invalid_by_itself_is_refused(self):
        for key, good, bad in (("fabric.link.rate", "400Gbps", "800"), ("nic.mtu", "1024", "7"),
                               ("nic.congestion_control", "dcqcn", "dcqnc"),
                               ("workload.0.size", "1MB", "8Mib"),
                               ("routing.params.conga_interval", "5us", "1ns")):
            for values in f"{good},{bad}", f"{bad},{good}":
                with self.subTest(key, values=values):
                    said = self.refusal("run", self.small(routing={"policy": "conga"}), "--sweep",
                                        "fabric.spines=1,2", "--sweep", f"{key}={values}")
                    self.assertIn(f"{key}={bad}", said)
                    self.assertNotIn("skipped", said)

    def test_a_swept_file_or_algorithm_that_is_wrong_is_refused(self):
        good = self.write("a.csv", "src,dst,bytes,start_ns\n0,1,1,0\n")
        bad = self.write("b.csv", "src,dst,bytes,start_ns\n0,1,8b,0\n")
        path = self.scenario(clos(1, 2, 0), {"kind": "file", "path": str(good)},
                             {"kind": "allreduce", "size": 8})
        for sweep, cause in ((f"workload.0.path={good},{bad}", "bits"),
                             (f"workload.0.path={good},missing.csv", "missing.csv"),
                             ("workload.1.algorithm=ring,rign", "rign")):
            with self.subTest(sweep):
                self.assertIn(cause, self.refusal("run", path, "--sweep", sweep))

    def test_a_policy_that_ignores_a_parameter_does_not_excuse_its_value(self):
        self.assertIn("conga_interval=1ns", self.refusal(
            "run", self.small(), "--policy", "ecmp,conga",
            "--sweep", "routing.params.conga_interval=1ns,5us"))

    def test_values_that_only_conflict_are_skipped(self):
        runs = self.runs("run", self.small(), "--sweep", "fabric.leaves=2,4",
                         "--sweep", "workload.0.to=2,6", "--seeds", 1)
        self.assertEqual([tuple(run["settings"].values()) for run in runs],
                         [(2, 2), (4, 2), (4, 6)])

    def test_a_parameter_that_no_policy_reads_is_refused_by_each_command(self):
        path = self.small(routing={"policy": "conga", "params": {"conga_intervall": "5us"}})
        for command in (("run", path), ("run", path, "--policy", "ecmp,conga"), ("validate", path),
                        ("trace", path, 0, 2), ("replay", CAPTURE, "--fabric", path),
                        ("lab", "deploy", path)):
            with self.subTest(command):
                self.assertIn('did you mean "conga_interval"', self.refusal(*command))
        self.assertIn("remove it", self.refusal("run", path, "--policy", "ecmp,flowlet"))

    def test_one_reader_of_a_parameter_is_enough_and_each_saved_scenario_runs(self):
        runs = self.runs("run", self.small(), "--policy", "ecmp,conga", "--seeds", 1,
                         "--set", "routing.params.conga_interval=5us")
        self.assertNotIn("routing.params", runs[0].stderr)
        for run, params in zip(runs, ("{}", "{conga_interval: 5us}")):
            saved = run.folder / "scenario.yaml"
            self.assertIn(f"params: {params}", saved.read_text())
            self.assertEqual(self.one("run", saved)["completion_us"], run["completion_us"])

    def test_a_heading_in_bits_is_refused(self):
        for kind, text, more in (("file", "src,dst,Size (Mib),start_ns\n0,1,1,0\n", {}),
                                 ("poisson", "size_Kib cdf\n0 0\n1 1\n", {"load": "1%"})):
            entry = {"kind": kind, "path": str(self.write("sizes.csv", text)), **more}
            self.assertIn("bits", self.refusal("run", self.scenario(clos(1, 2, 0), entry)))

    def test_an_unknown_column_of_a_placement_is_named(self):
        rows = (self.one("replay", CAPTURE).out / "hosts.csv").read_text().splitlines()
        hosts = self.write("hosts.csv", "".join(f"{row},rack\n" for row in rows))
        warning = 'the column "rack" is not read'
        self.assertIn(warning, self.call("replay", CAPTURE, "--hosts", hosts).stderr)

    def test_mfu_is_left_out_without_the_peak(self):
        for peak in {}, {"peak_flops": "auto"}:
            path = self.scenario(clos(1, 2, 0), {**TRAINING, **peak})
            run = self.one("run", path)
            self.assertIsNone(run["training"][0]["mfu"])
            self.assertIsNone(self.one("run", run.out / "scenario.yaml")["training"][0]["mfu"])
            self.assertIn("no peak_flops", self.call("run", path).stdout)


if __name__ == "__main__":
    main()
