"""A run that cannot fit in memory is refused at once, and `validate` refuses what `run` does."""
import re
import resource
import unittest

from kit import SANITIZED, Case, clos, main, send

LARGE = clos(64, 64, 64)
ALLTOALL = {"kind": "alltoall", "size": "16MiB"}
PAIRWISE = {**ALLTOALL, "algorithm": "pairwise"}


def within(megabytes):
    """Filling that memory would take longer than the CPU time that this allows."""
    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5,) * 2)
    return set_limits


@unittest.skipIf(SANITIZED, "sanitizers need terabytes of addresses")
class Memory(Case):
    def refused(self, scenario, megabytes):
        run, validate = (self.call(command, scenario, status=1, preexec_fn=within(megabytes)).stderr
                         for command in ("run", "validate"))
        self.assertIn(validate.partition(": ")[2], run)
        self.assertIn("ulimit -v allows", run)
        return run

    def test_a_direct_alltoall_names_the_other_algorithms(self):
        message = self.refused(self.scenario(LARGE, ALLTOALL), 3000)
        self.assertIn(f"{4096 * 4095:,} connections", message)
        self.assertIn("algorithm: pairwise", message)

    def test_any_workload_with_too_many_queue_pairs_is_refused(self):
        for entry, queue_pairs in (({**PAIRWISE, "iterations": 2}, 1),
                                   (send("0-2047", "2048-4095", 1), 1),
                                   ({**PAIRWISE, "ranks": "0-255", "iterations": 2}, 256)):
            scenario = self.scenario(LARGE, entry, nic={"queue_pairs": queue_pairs})
            message = self.refused(scenario, 1000)
            self.assertIn("fewer ranks", message)
            self.assertNotIn("algorithm: pairwise", message)

    def test_a_large_workload_with_few_connections_passes(self):
        ring = self.scenario(LARGE, {"kind": "allreduce", "size": "1GB", "algorithm": "ring"})
        self.call("validate", ring, preexec_fn=within(1000))

    def test_the_estimate_is_below_what_a_run_takes_and_above_half_of_it(self):
        for algorithm, iterations in ("direct", 1), ("pairwise", 2):
            entry = {"kind": "alltoall", "size": "64KB", "algorithm": algorithm,
                     "iterations": iterations}
            scenario = self.scenario(clos(32, 16, 16), entry)
            refusal = self.call("validate", scenario, status=1, preexec_fn=within(90)).stderr
            number, unit = re.search(r"needs at least ([\d.]+) (MB|MiB)", refusal).groups()
            estimate = float(number) * (1e6 if unit == "MB" else 1 << 20)
            (run,) = self.ask("run", scenario, "--threads", 1)["runs"]
            self.assertBetween(estimate / run["cost"]["peak_rss_bytes"], 0.5, 1)

    def test_pairwise_fits_where_direct_is_refused(self):
        fabric, entry = clos(32, 16, 16), {"kind": "alltoall", "size": "64KB"}
        self.assertIn("Try `algorithm: pairwise`", self.refused(self.scenario(fabric, entry), 90))
        (run,) = self.ask("run", self.scenario(fabric, {**entry, "algorithm": "pairwise"}),
                          "--threads", 1)["runs"]
        self.assertEqual(run["messages"]["completed"], 512 * 511)
        self.assertLess(run["cost"]["peak_rss_bytes"], 90e6)

    def test_a_long_flap_takes_little_memory(self):
        flap = {"at": "1us", "link": ["host0", "leaf0"], "state": "flap", "period": "100us",
                "for": "950ms"}
        scenario = self.scenario(clos(32, 32, 4, planes=2), send(1, 100, "64KB"), events=[flap])
        (run,) = self.ask("run", scenario)["runs"]
        self.assertLess(run["cost"]["peak_rss_bytes"], 100e6)


class Validate(Case):
    def test_it_refuses_what_run_refuses(self):
        planned = {"policy": "planned"}
        for fabric, entry, sections, cause in (
                (clos(16, 16, 2), ALLTOALL, {"routing": planned, "nic": {"queue_pairs": 128}},
                 "queue pairs that can be given paths"),
                (clos(2, 2, 2), ALLTOALL, {"routing": planned, "nic": {"entropy": "packet"}},
                 "nic.entropy"),
                (clos(1024, 1, 1), send(0, 1, 1),
                 {"routing": {"policy": "flowlet", "flowlet_entries": 1 << 20}}, "entries in all")):
            scenario = self.scenario(fabric, entry, **sections)
            self.assertIn(cause, self.refusal("validate", scenario))
            self.assertIn(cause, self.refusal("run", scenario))

    def test_it_says_that_run_needs_a_workload(self):
        self.assertIn("would refuse it", self.call("validate", self.scenario(clos(1, 2, 0))).stdout)


if __name__ == "__main__":
    main()
