"""Figures and findings that follow from arithmetic, in runs where features meet."""
from kit import NO_CC, NVLINK, Case, clos, main, rails, send, wire_us

SELECTIVE = {"recovery": "selective"}


def kinds(run):
    return {finding["kind"] for finding in run["findings"]}


class Counters(Case):
    def check_within_run(self, run, slack_us):
        end_us = run["completion_us"] + slack_us
        self.assertLessEqual(float(run.table("timeline")[-1]["time_us"]), end_us)
        for link in run.table("links"):
            self.assertLessEqual(float(link["mean_queue_bytes"]), int(link["peak_queue_bytes"]))
            self.assertLessEqual(float(link["paused_us"]), end_us)
            self.assertLessEqual(int(link["bytes"]) * 8 / 400e3, end_us)

    def test_they_stop_with_the_work_though_duplicates_wait_on_a_slow_link(self):
        path = self.scenario(clos(2, 2, 2), send(0, 2, "1MiB"),
                             {"kind": "poisson", "size": "64KiB", "load": 0.3},
                             switch={"pfc": {"enabled": False}}, routing={"policy": "spray"},
                             nic={**SELECTIVE, **NO_CC},
                             events=[{"at": "0us", "link": ["leaf0", "spine1"], "rate": "1Gbps"}])
        self.check_within_run(self.one("run", path), slack_us=1.1)

    def test_a_deadlock_lasts_as_long_as_its_counters(self):
        self.check_within_run(self.one("run", "configs/deadlock.yaml", status=1), slack_us=1.01)

    def test_a_ports_peak_covers_all_of_its_priorities(self):
        """Two classes each park 100 KB behind a storm, where each packet is stored with headers."""
        path = self.scenario(clos(1, 3, 0), send(0, 2, "100KB"), send(1, 2, "100KB", dscp=4),
                             events=[{"at": "0us", "host": "host2", "state": "storm",
                                      "for": "500us"}])
        self.assertBetween(self.one("run", path)["peak_queue_bytes"], 190e3, 220e3)

    def test_peak_memory_is_railfabs_own_and_not_its_callers(self):
        ballast = b"x" * (400 << 20)
        run = self.one("run", self.scenario(clos(1, 2, 0), send(0, 1, 1)))
        self.assertBetween(run["cost"]["peak_rss_bytes"], 1e6, len(ballast) / 2)


class TimeAlone(Case):
    def ideal_us(self, **sections):
        fabric = clos(2, 1, 4, uplink={"rate": "50Gbps"})
        run = self.one("run", self.scenario(fabric, send(0, 1, "10MB"), **sections))
        (message,) = run.table("messages")
        self.assertGreaterEqual(float(message["time_us"]), float(message["ideal_us"]))
        return float(message["ideal_us"])

    def test_it_has_the_rate_of_the_paths_that_the_message_can_take(self):
        for paths, sections in (
                (1, {"nic": NO_CC}),
                (1, {"nic": NO_CC, "routing": {"policy": "flowlet"}}),
                (2, {"nic": {**NO_CC, "queue_pairs": 2}}),
                (4, {"nic": {**NO_CC, **SELECTIVE}, "routing": {"policy": "spray"}}),
                (4, {"nic": {**NO_CC, **SELECTIVE, "entropy": "packet"}})):
            with self.subTest(sections):
                self.assertNear(self.ideal_us(**sections), wire_us(10**7, gbps=50 * paths), 0.03)


class Events(Case):
    def test_one_spine_of_four_leaves_three_quarters_also_with_reducers(self):
        path = self.scenario(clos(2, 2, 4, reduction=True), send(0, 1, "1MB"),
                             events=[{"at": "5us", "switch": "spine0", "state": "down"}])
        self.assertEqual(self.one("run", path)["events"][0]["bandwidth_left"], 0.75)

    def test_a_shallow_fall_in_goodput_shows_in_its_least(self):
        """One of sixteen equal flows loses its host, so fifteen sixteenths are left."""
        flows = [send(host, host ^ 1, "16MiB") for host in range(16)]
        path = self.scenario(clos(1, 16, 0), *flows, nic=NO_CC,
                             events=[{"at": "100us", "link": ["host0", "leaf0"],
                                      "rate": "200Gbps"}])
        throughput = self.one("run", path)["events"][0]["throughput"]
        self.assertFalse(throughput["dipped"])
        self.assertNear(throughput["least_gbps"] / throughput["before_gbps"], 15 / 16, 0.02)


class Flowlets(Case):
    def test_flows_that_start_together_take_different_uplinks(self):
        """Earlier traffic leaves the uplinks' loads uneven, by much more than one packet."""
        earlier = [send(host, 8 + host, 30_000 * (host + 1)) for host in range(8)]
        together = [send(host, 8 + (host + 1) % 8, "1MiB", start="8us") for host in range(8)]
        path = self.scenario(clos(2, 8, 8), *earlier, *together, nic=NO_CC)
        for run in self.runs("run", path, "--policy", "flowlet,conga", "--seeds", 5):
            paths = {row["path"] for row in run.table("messages") if row["bytes"] == "1048576"}
            self.assertEqual(len(paths), 8, run["policy"])

    def test_a_full_table_is_named(self):
        path = self.scenario(clos(2, 4, 2), {"kind": "alltoall", "size": "1MB"},
                             routing={"policy": "flowlet", "flowlet_entries": 4})
        self.assertIn("routing.flowlet_entries", " ".join(self.one("run", path)["warnings"]))

    def test_flows_that_entropy_moved_are_not_said_to_have_kept_their_paths(self):
        for entropy, kept in ("fixed", True), ("packet", False):
            path = self.scenario(clos(2, 1, 4, uplink={"rate": "50Gbps"}), send(0, 1, "1MB"),
                                 routing={"policy": "flowlet"},
                                 nic={**NO_CC, **SELECTIVE, "entropy": entropy})
            self.assertEqual("no_flowlet_gap" in kinds(self.one("run", path)), kept)


class Neighbours(Case):
    RANKS = [7, 30, 15, 29, 23, 28]

    def paths(self, *entries, fabric=None, **sections):
        path = self.scenario(fabric or clos(4, 8, 8), *entries, **sections)
        runs = self.runs("run", path, "--seeds", 3)
        last = runs[0]["workloads"][-1]["name"]
        return [{(row["src"], row["dst"], row["path"]) for row in run.table("messages")
                 if row["workload"] == last} for run in runs]

    def test_a_job_has_the_same_paths_alone_and_beside_others(self):
        job = {"kind": "allreduce", "ranks": self.RANKS, "size": "1MiB", "order": "random"}
        background = {"kind": "poisson", "size": "4KiB", "load": 0.01}
        for last, other in ((job, send(7, 30, 1)), (job, background),
                            (job, {**job, "ranks": [0, 8]}), ({**job, "name": "mine"}, job)):
            with self.subTest(other):
                self.assertEqual(self.paths(other, last), self.paths(last))

    def test_a_job_on_other_gpus_of_its_domains_leaves_its_queue_pair_numbers_alone(self):
        job = {"kind": "allreduce", "ranks": [1, 5, 9, 13], "size": "1MiB"}
        other = {**job, "ranks": [0, 4, 8, 12]}
        where = {"fabric": rails(4, 4, 2, 8, scale_up=NVLINK), "routing": {"policy": "ecmp-qp"}}
        self.assertEqual(self.paths(other, job, **where), self.paths(job, **where))

    def test_equal_entries_do_not_share_one_path(self):
        run = self.one("run", self.scenario(clos(2, 1, 8), *[send(0, 1, 1)] * 16))
        self.assertGreater(len({row["path"] for row in run.table("messages")}), 4)


if __name__ == "__main__":
    main()
