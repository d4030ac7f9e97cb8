"""Each sentence of "why it was slow", on a scenario whose right answer is known."""
import re

from kit import NO_CC, PCAPS, ROOT, Case, clos, main, send, wire_us

MIB = 1 << 20
NARROW = clos(2, 4, 1)  # all that leaves leaf0 takes one link


def texts(run):
    return {finding["kind"]: finding["text"] for finding in run["findings"]}


def link_of(run, kind):
    return next(finding["link"] for finding in run["findings"] if finding["kind"] == kind)


def microseconds(pattern, text):
    value, unit = re.search(pattern + r" ([\d.]+) (us|ms)", text).groups()
    return float(value) * {"us": 1, "ms": 1000}[unit]


class Findings(Case):
    def run_of(self, fabric, *workload, options=(), status=0, **sections):
        return self.one("run", self.scenario(fabric, *workload, **sections), *options, status=status)

    def flows(self, *rows):
        text = "src,dst,bytes,start_ns\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
        return {"kind": "file", "path": str(self.write("flows.csv", text))}

    def test_a_run_near_its_ideal_says_so_and_no_more(self):
        self.assertEqual(list(texts(self.run_of(NARROW, send(0, 4, "4MiB")))), ["near_ideal"])

    def test_only_flows_on_the_same_link_at_the_same_time_are_named(self):
        # host2 is done long before, host3 stays on its leaf, and host7 goes the other way.
        work = self.flows((2, 6, MIB, 0), (0, 4, 8 * MIB, 50_000), (1, 5, 7 * MIB, 50_000),
                          (3, 2, 4 * MIB, 50_000), (7, 3, 4 * MIB, 50_000))
        run = self.run_of(NARROW, work, nic=NO_CC)
        self.assertIn("host0 -> host4 (8 MiB), started at 50 us", texts(run)["last_message"])
        self.assertNear(microseconds("took", texts(run)["last_message"]), wire_us(15 * MIB) + 8, 0.02)
        self.assertEqual(link_of(run, "shared_link"), ["leaf0", "spine0"])
        self.assertIn("with 1 other flow: host1 -> host5.", texts(run)["shared_link"])

    def test_a_last_message_that_only_started_late_gives_way_to_the_longest(self):
        after = self.write("chain.cm", "Nodes 8\nConnections 3\nTriggers 1\n"
                           f"0->4 id 1 start 0 size {8 * MIB} send_done_trigger 1\n"
                           f"1->5 id 2 start 0 size {7 * MIB}\n"
                           "0->2 id 3 trigger 1 size 4096\ntrigger id 1 oneshot\n")
        found = texts(self.run_of(NARROW, {"kind": "file", "path": str(after)}, nic=NO_CC))
        self.assertRegex(found["last_message"], r"finish, host0 -> host2 .* 1\.0 times")
        self.assertIn("of all 3 messages, host0 -> host4", found["longest_message"])
        self.assertIn("host1 -> host5", found["shared_link"])

    def test_a_slow_workload_is_not_hidden_by_a_longer_one(self):
        pair = {**self.flows((0, 4, 8 * MIB, 0), (1, 5, 8 * MIB, 0)), "name": "pair"}
        found = texts(self.run_of(NARROW, pair, send(6, 7, "32MiB"), nic=NO_CC))
        self.assertIn("near_ideal", found)
        self.assertRegex(found["slow_workload"], r"pair took (1\.9|2\.0) times its own ideal")

    def test_a_spread_message_is_given_no_path(self):
        fabric = clos(2, 8, 2)
        work = self.flows(*[(n, 8 + n, 2 * MIB, 0) for n in range(8)])
        nic = {**NO_CC, "recovery": "selective"}
        self.assertIn("shared_link", texts(self.run_of(fabric, work, nic=nic)))
        for setting in "routing.policy=spray", "nic.entropy=packet", "nic.queue_pairs=4":
            found = texts(self.run_of(fabric, work, nic=nic, options=("--set", setting)))
            self.assertIn("last_message", found)
            self.assertNotIn("shared_link", found, setting)

    def test_the_busiest_link_takes_the_time_of_its_bytes(self):
        work = self.flows(*[(n, 8 + n, 2 * MIB, 0) for n in range(8)])
        run = self.run_of(clos(2, 8, 2), work, nic={**NO_CC, "recovery": "selective"}, routing={"policy": "spray"})
        text = texts(run)["busiest_link"]
        self.assertNear(microseconds("takes", text), 4 * wire_us(2 * MIB), 0.02)
        self.assertIn("would gain little", text)

    def test_background_traffic_from_before_the_start_keeps_a_link_under_100_percent(self):
        sizes = self.write("sizes.txt", "0 0\n100000 100\n")
        noise = {"kind": "poisson", "path": str(sizes), "load": 0.4}
        run = self.run_of(NARROW, send(0, 4, "1MiB", start="2ms"), noise, nic=NO_CC)
        self.assertBetween(int(re.search(r"(\d+)% of the run", texts(run)["busiest_link"])[1]), 50, 100)

    def test_a_pause_tree_begins_at_the_slow_port(self):
        slow = [{"at": "0us", "link": ["leaf1", "host4"], "rate": "100Gbps"}]
        run = self.run_of(NARROW, send(0, 4, "16MiB"), nic=NO_CC, switch={"buffer": "2MiB"}, events=slow)
        self.assertEqual(link_of(run, "pause_tree"), ["leaf1", "host4"])
        self.assertIn("3 hops back, to 2 switches and 1 host.", texts(run)["pause_tree"])

    def test_a_storm_is_blamed_on_its_host(self):
        storm = [{"at": "10us", "host": "host4", "state": "storm", "for": "500us"}]
        run = self.run_of(NARROW, send(0, 4, "16MiB"), nic=NO_CC, switch={"buffer": "2MiB"}, events=storm)
        text = texts(run)["pause_tree"]
        self.assertIn("began at host4", text)
        self.assertIn("4 hops back, to 3 switches and 1 host.", text)
        self.assertBetween(microseconds("to it for", text), 500, 600)

    def test_rate_cuts_are_blamed_only_where_there_is_congestion_control(self):
        work = self.flows((0, 4, 32 * MIB, 0), (1, 5, 32 * MIB, 0))
        self.assertNotIn("rate_cuts", texts(self.run_of(NARROW, work, nic=NO_CC)))
        run = self.run_of(NARROW, work)
        lost = microseconds("the last message", texts(run)["rate_cuts"])
        self.assertNear(lost, run["completion_us"] - wire_us(32 * MIB), 0.15)

    def test_a_timeout_is_counted_as_recovery(self):
        cut = [{"at": "0us", "link": ["leaf0", "spine0"], "loss": 1, "for": "100us"}]
        found = texts(self.run_of(NARROW, send(0, 4, 4096), nic={**NO_CC, "timeout": "1ms"}, events=cut))
        self.assertIn("dropped 1 packet because the link was losing frames", found["drops"])
        self.assertIn("sent 1 packet again", found["retransmission"])
        self.assertNear(microseconds("the last message", found["retransmission"]), 1000, 0.02)

    def test_reordering_is_blamed_when_nothing_was_lost(self):
        run = self.run_of(clos(2, 8, 2), self.flows(*[(n, 8 + n, MIB, 0) for n in range(7)]),
                          nic={**NO_CC, "entropy": "packet", "recovery": "go-back-n"})
        self.assertEqual(run["packets"]["dropped"], 0)
        self.assertIn("out of order", texts(run)["retransmission"])

    def test_flowlet_routing_that_saw_no_gap_is_told(self):
        work = self.flows(*[(n, 8 + n, 2 * MIB, 0) for n in range(8)])
        found = texts(self.run_of(clos(2, 8, 2), work, nic=NO_CC, routing={"policy": "flowlet", "flowlet_gap": "5ms"}))
        self.assertIn("never saw a gap of 5 ms", found["no_flowlet_gap"])
        self.assertNotIn("no_flowlet_gap", texts(self.run_of(clos(2, 8, 2), work, nic=NO_CC)))

    def test_a_replay_of_frames_is_explained_by_its_links(self):
        run = self.one("replay", PCAPS / "softroce-allreduce-16.pcap.zst", "--topspeed", "--placement", "spread",
                       "--fabric", self.scenario(clos(2, 8, 1)))
        self.assertIn("spine0", link_of(run, "busiest_link"))
        self.assertNotIn("last_message", texts(run))

    def test_findings_need_no_files_and_either_clock(self):
        path = self.scenario(clos(2, 8, 2), {"kind": "alltoall", "size": "2MiB"}, switch={"buffer": "2MiB"})
        found = self.one("run", path)["findings"]
        self.assertGreater(len(found), 2)
        for options in (), ("--live",):
            self.assertEqual(self.ask("run", path, *options)["runs"][0]["findings"], found)
        printed = " ".join(self.call("run", path).stdout.split())
        for finding in found:
            self.assertIn(finding["text"], printed)

    def test_the_terminal_says_what_an_event_did(self):
        down = [{"at": "20us", "link": ["leaf0", "spine0"], "state": "down"}]
        path = self.scenario(clos(2, 8, 4), self.flows(*[(n, 8 + n, 2 * MIB, 0) for n in range(8)]),
                             events=down, nic={"timeout": "1ms"})
        lost = self.ask("run", path)["runs"][0]["events"][0]["packets_lost"]
        self.assertRegex(self.call("run", path).stdout, rf"20 us +leaf0-spine0 goes down +{lost:,} .* 75%")

    def test_a_graph_without_tiers_has_no_oversubscription(self):
        self.assertRegex(self.call("validate", ROOT / "configs/triangle.yaml").stdout, r"graph +6 +3 +11 +- +- ")

    def test_roce_in_a_lossy_class_is_warned_of(self):
        fabric = self.scenario(clos(2, 2, 1), switch={"pfc": {"priorities": [5]}})
        for mode in "frames", "messages":
            replay = "replay", PCAPS / "softroce-allreduce-4.pcap.zst", "--mode", mode
            self.assertIn("DSCP 26, which is a lossy class", self.call(*replay, "--fabric", fabric).stderr)
            self.assertNotIn("lossy", self.call(*replay, "--fabric", fabric, "--dscp", 0).stderr)
            self.assertNotIn("lossy", self.call(*replay).stderr)


class Events(Case):
    def test_a_slowed_link_is_named_as_the_cause(self):
        event = {"at": "10us", "link": ["host0", "leaf0"], "rate": "100Gbps"}
        run = self.one("run", self.scenario(NARROW, send(0, 4, "8MB"), nic=NO_CC, events=[event]))
        self.assertIn("At 10 us, host0-leaf0 slows to 100 Gb/s, which leaves 25%", texts(run)["event"])

    def test_a_dead_link_is_not_counted_as_idle(self):
        run = self.one("run", self.scenario(
            clos(2, 4, 3), *(send(n, 4 + n, "8MB", start="1us") for n in range(4)), nic=NO_CC,
            routing={"policy": "flowlet", "detection": "0us", "controller_delay": "0us"},
            events=[{"at": "0us", "switch": "spine0", "state": "down"}]))
        # Four flows on the two links that are left.
        self.assertRegex(texts(run)["busiest_link"], r"The 1 other sound link .* busy for 9\d%")

    def test_a_replay_that_lost_frames_is_not_called_on_time(self):
        event = {"at": "0us", "link": ["host1", "leaf0"], "loss": 0.5}
        run = self.one("replay", PCAPS / "softroce-allreduce-4.pcap.zst",
                       "--fabric", self.scenario(clos(1, 4, 0), events=[event]))
        self.assertNotIn("near_ideal", texts(run))
        self.assertIn("dropped", " ".join(texts(run).values()))


if __name__ == "__main__":
    main()
