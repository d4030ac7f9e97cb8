"""Whole fabrics in virtual time: closed forms, endings, and properties of random fabrics."""
import random

import kit
from frame_kit import frames_in, is_pause, is_sound, tshark
from kit import NO_CC, clos, outcome, send, wire_us

NO_ECN = {"ecn": {"enabled": False}}
LOSSY = {"pfc": {"enabled": False}, "buffer": "200KB", **NO_ECN}


class ClosedForms(kit.Case):
    def test_one_flow_takes_its_wire_time_and_a_round_trip(self):
        for gbps, mtu, latency_us in (400, 4096, 0), (100, 1024, 0.5), (25, 256, 3):
            run = self.one("run", self.scenario(
                clos(2, 1, 1, f"{gbps}Gbps"), send(0, 1, "1MiB"), nic={"mtu": mtu},
                switch={"latency": f"{latency_us}us"}))
            stored_us = 3 * wire_us(mtu, mtu, gbps)
            ack_us = 4 * 86 * 8 / gbps / 1000
            wanted = wire_us(2**20, mtu, gbps) + stored_us + ack_us + 8 + 6 * latency_us
            self.assertAlmostEqual(run["completion_us"], wanted, places=5)
            self.assertEqual(run["packets"]["data_hops"], 3 * 2**20 // mtu)

    def test_an_unchecked_incast_queues_all_but_one_senders_share(self):
        run = self.one("run", self.scenario(
            clos(1, 33, 0), send("1-32", 0, "4MiB"), nic=NO_CC,
            switch={"buffer": "1GiB", "pfc": {"enabled": False}}))
        self.assertNear(run["completion_us"], 32 * wire_us(2**22) + 4, 1e-4)
        self.assertNear(run["peak_queue_bytes"], 31 * 1024 * (4096 + 62), 1e-3)

    def test_pfc_keeps_an_incast_lossless_fair_and_at_full_rate(self):
        run = self.one("run", self.scenario(clos(1, 9, 0), send("1-8", 0, "8MiB"), nic=NO_CC,
                                            switch={"buffer": "2MB"}))
        self.assertEqual(run["drops"], {})
        self.assertGreater(run["pause_frames"], 0)
        self.assertNear(run["completion_us"], 8 * wire_us(2**23) + 4, 1e-3)
        self.assertNear(run["messages"]["time_us"]["min"], run["completion_us"], 0.05)

    def test_a_message_spread_over_slow_uplinks_does_not_beat_its_ideal(self):
        run = self.one("run", self.scenario(clos(2, 1, 4, uplink={"rate": "100Gbps"}),
                                            send(0, 1, "1MB"), nic={"queue_pairs": 8}))
        (message,) = run.table("messages")
        self.assertGreaterEqual(float(message["time_us"]), float(message["ideal_us"]))

    def test_a_message_of_five_gibibytes_goes_as_three_writes(self):
        run = self.one("run", self.scenario(clos(1, 2, 0), send(0, 1, "5GiB"), nic={"mtu": 8192}))
        self.assertEqual((run["messages"]["completed"], run["messages"]["bytes"]), (1, 5 * 2**30))
        self.assertAlmostEqual(run["completion_us"], wire_us(5 * 2**30, 8192) + 2 * 16 / 50000 +
                               wire_us(8192, 8192) + 4 + 2 * 86 / 50000, places=4)

    def test_sequence_numbers_wrap_without_a_retransmission(self):
        packets = 2**24 + 1000
        run = self.one("run", self.scenario(clos(1, 2, 0), send(0, 1, 4 * packets),
                                            nic={"mtu": 4, "ack_every": 999}))
        self.assertEqual(run["packets"]["data_hops"], packets)
        self.assertNear(run["completion_us"], wire_us(4 * packets, 4) + 4, 1e-6)

    def test_classes_share_a_switchs_port_by_weight(self):
        run = self.one("run", self.scenario(
            clos(1, 3, 0), send(1, 0, "30MB", dscp=3), send(2, 0, "30MB", dscp=4), nic=NO_CC,
            switch={"weights": {"3": 3}}))
        heavy, light = (entry["time_us"] - 4 for entry in run["workloads"])
        self.assertNear(heavy, wire_us(30e6) * 4 / 3, 0.005)
        self.assertNear(light, wire_us(30e6) * 2, 0.005)

    def test_dcqcn_holds_the_papers_incast_near_line_rate_with_a_short_queue(self):
        run = self.one("run", self.scenario(
            clos(1, 5, 0, "40Gbps"), send("1-4", 0, "400MB"),
            nic={"mtu": 1024, "dcqcn": {"preset": "paper"}},
            switch={"ecn": {"min": "5KB", "max": "200KB", "probability": 0.01}}))
        self.assertLess(run["completion_us"], 4 * wire_us(400e6, 1024, 40) * 40 / 38)
        (port,) = (row for row in run.table("links") if row["to"] == "host0")
        self.assertLess(float(port["mean_queue_bytes"]), 100e3)


class Frames(kit.Case):
    def test_tshark_decodes_writes_acknowledgements_cnps_and_pauses(self):
        run = self.one("run", self.scenario(
            clos(1, 4, 0), send("1-3", 0, 500_001),
            switch={"buffer": "300KB", "ecn": {"min": "10KB", "max": "20KB"}}), "--capture", "leaf0,host1")
        fields = ("infiniband.bth.opcode", "infiniband.reth.dmalen", "ip.checksum.status",
                  "macc.cbfc.pause_time.c3", "_ws.malformed")
        rows = tshark(run.folder / "leaf0.pcap", *fields)
        self.assertEqual(len(rows), run["packets"]["sent"])
        opcodes = [row[fields[0]] for row in rows]
        self.assertEqual([opcodes.count(code) for code in ("6", "7", "8", "129")],
                         [3, 3 * 121, 3, run["cnps"]])
        self.assertEqual(set(opcodes), {"6", "7", "8", "17", "129"})
        self.assertEqual({row[fields[1]] for row in rows}, {"", "500001"})
        self.assertEqual({(row[fields[2]], row[fields[4]]) for row in rows}, {("1", "")})
        self.assertEqual({row[fields[3]] for row in tshark(run.folder / "host1.pcap", *fields)},
                         {"", "65535", "0"})
        for name in "leaf0", "host1":
            self.assertTrue(all(is_pause(frame) or is_sound(frame)
                                for frame in frames_in(run.folder / f"{name}.pcap")))

    def test_a_packet_marked_on_its_way_is_counted_once(self):
        run = self.one("run", self.scenario(
            clos(3, 2, 1), send("2-5", 0, "500KB"), nic=NO_CC,
            switch={"ecn": {"min": "10KB", "max": "20KB"}}), "--capture", "host0")
        marked = sum(frame[15] & 3 == 3 for frame in frames_in(run.folder / "host0.pcap"))
        self.assertGreater(marked, 400)
        self.assertEqual(run["packets"]["ecn_marked"], marked)


def ring_of_switches():
    names = [f"s{number}" for number in range(5)]
    links = [[f"host{number}", name] for number, name in enumerate(names)]
    return {"topology": "graph", "link": {"rate": "100Gbps"}, "nodes": {"hosts": 5, "switches": names},
            "links": links + [[name, names[number - 1]] for number, name in enumerate(names)]}


class Endings(kit.Case):
    def test_a_sender_out_of_retries_stalls_the_run_and_is_named(self):
        run = self.one("run", self.scenario(clos(1, 2, 0, delay="1ms"), send(0, 1, 100),
                                            nic={"timeout": "10us", "retries": 2}), status=1)
        self.assertEqual(run["status"], "stalled")
        self.assertEqual(run["packets"]["retransmitted"], 2)
        self.assertIn("host0 gave up on host1", run.stderr)

    def test_a_cycle_of_pauses_is_a_deadlock_that_names_its_switches(self):
        flows = [send(host, (host + 2) % 5, "50MB") for host in range(5)]
        run = self.one("run", self.scenario(ring_of_switches(), *flows, nic=NO_CC,
                                            switch={"buffer": "200KB"}), status=1)
        self.assertEqual((run["status"], run["drops"]), ("deadlocked", {}))
        self.assertRegex(run.stderr, r"(s\d port \d -> ){5}s\d")
        self.assertIn("priority 3 is paused", run.stderr)

    def test_pauses_both_ways_in_a_clos_are_no_deadlock(self):
        scenario = self.scenario(clos(2, 8, 1), send("0-7", 8, "20MB"), send("8-15", 0, "20MB"),
                                 send("1-7", 0, "20MB"), send("9-15", 8, "20MB"),
                                 nic={**NO_CC, "timeout": "50us", "retries": 0},
                                 switch={"buffer": "500KB"})
        for run in self.runs("run", scenario, "--seeds", 4, status=1):
            self.assertEqual(run["status"], "stalled")

    def test_the_time_limit_stops_a_run_with_what_it_has(self):
        run = self.one("run", self.scenario(clos(1, 4, 0), send(0, 1, "1GB"), send(2, 3, 100),
                                            time_limit="100us"), status=1)
        self.assertEqual((run["status"], run["completion_us"]), ("time_limit", 100))
        self.assertEqual((run["messages"]["count"], run["messages"]["completed"]), (2, 1))

    def test_long_waits_and_background_traffic_neither_stall_nor_prolong_a_run(self):
        run = self.one("run", self.scenario(
            clos(1, 4, 0), send(0, 1, 4096, iterations=2, compute="1s"),
            {"kind": "poisson", "ranks": "2-3", "load": 0.0001, "size": "4KB"}))
        self.assertNear(run["completion_us"], 1e6 + 2 * 4.17, 2e-6)

    def test_a_lossless_drop_warns_with_its_cause_and_a_lossy_one_does_not(self):
        incast = clos(1, 5, 0), send("1-4", 0, "1MB")
        run = self.one("run", self.scenario(*incast, nic={**NO_CC, "retries": 100},
                                            switch={"buffer": "200KB", "pfc": {"headroom": 5000}}))
        self.assertEqual(list(run["drops"]), ["headroom_full"])
        self.assertRegex(run.stderr, "lossless.*leaf0.*headroom")
        run = self.one("run", self.scenario(*incast, nic=NO_CC, switch=LOSSY))
        self.assertEqual((list(run["drops"]), run["warnings"]), (["queue_full"], []))
        self.assertGreaterEqual(run["packets"]["retransmitted"], run["packets"]["dropped"])


def random_fabric(pick):
    def link():
        return {"rate": pick(["1G", "25G", "56G", "100G", "400G", "1600G"]),
                "delay": pick(["1ns", "37ns", "1us", "20us"])}

    tiers = pick([{"leaves": 1}, {"leaves": 3, "spines": 2}, {"leaves": 2, "spines": 3},
                  {"pods": 2, "leaves": 2, "spines": 2, "cores": 4}])
    uplink = {"uplink": {**link(), "count": pick([1, 2])}} if "spines" in tiers else {}
    return {**tiers, **uplink, "hosts_per_leaf": 4, "link": link()}


def random_entry(pick, mtu):
    size = pick([1, 5 * mtu + 1, 100 * mtu, 400 * mtu])
    return {"dscp": pick([26, 4]), **pick([
        send("1-3", 0, size), send("0-3", "2-3", size), {"kind": "permutation", "size": size},
        {"kind": "alltoall", "size": max(size, 64)},
        {"kind": "allreduce", "size": max(size, 64), "iterations": 2}])}


class RandomFabrics(kit.Case):
    SEEDS = range(25 if kit.SANITIZED else 100)

    def random_scenario(self, seed, lossless):
        pick = random.Random(seed).choice
        mtu = pick([4, 256, 1024, 4096, 9136])
        switch = {"latency": pick(["0ns", "600ns", "10us"]), "vlan": pick([0, 0, 5]),
                  "buffer": pick(["16KiB", "100KB", "1MB"] if lossless else ["50KB", "300KB"]),
                  "pfc": {"enabled": lossless, "alpha": pick([1 / 1024, 1 / 8, 8])},
                  "ecn": {"min": "5KB", "max": "50KB"}}
        self.nic = {"mtu": mtu, "congestion_control": pick(["none", "dcqcn"]), "cnp_dscp": 26,
                    "queue_pairs": pick([1, 3]), "ack_every": pick([1, 16 if lossless else 2]),
                    "window": pick([0, 0, 20] if lossless else [60, 40, 20]) * mtu,
                    "timeout": "100s" if lossless else "50ms",
                    "retries": 1000}
        return self.scenario(random_fabric(pick), random_entry(pick, mtu), random_entry(pick, mtu),
                             switch=switch, nic=self.nic)

    def check_books(self, run):
        packets, links = run["packets"], run.table("links")
        # Only a CNP, a duplicate or its acknowledgement can still be on its way at the end.
        in_flight = packets["sent"] - packets["delivered"] - packets["dropped"]
        self.assertBetween(in_flight, 0, run["cnps"] + packets["retransmitted"])
        self.assertEqual(sum(int(row["packets"]) for row in links if "host" in row["from"]), packets["sent"])
        self.assertBetween(sum(int(row["packets"]) for row in links if "host" in row["to"]),
                           packets["delivered"], packets["delivered"] + in_flight)
        self.assertEqual(sum(int(row["dropped"]) for row in links), packets["dropped"])
        self.assertEqual(packets["reordered"], 0)
        self.assertEqual(run["messages"]["completed"], run["messages"]["count"])
        self.assertGreaterEqual(run["completion_us"], run["ideal_us"] * (1 - 1e-9))
        for message in run.table("messages") if self.nic["queue_pairs"] == 1 else ():
            self.assertGreaterEqual(float(message["time_us"]), float(message["ideal_us"]), message)

    def test_a_lossless_class_never_drops_and_ecmp_never_reorders(self):
        paused = 0
        for seed in self.SEEDS:
            with self.subTest(seed=seed):
                run = self.one("run", self.random_scenario(seed, True), "--seed", seed)
                self.assertEqual((run["drops"], run["packets"]["retransmitted"]), ({}, 0))
                self.check_books(run)
                paused += run["pause_frames"] > 0
        self.assertGreater(paused, len(self.SEEDS) / 3)

    def test_every_message_gets_through_a_lossy_fabric_and_packets_are_conserved(self):
        lossy = 0
        for seed in self.SEEDS[::2]:
            with self.subTest(seed=seed):
                run = self.one("run", self.random_scenario(seed, False), "--seed", seed)
                self.check_books(run)
                lossy += run["packets"]["dropped"] > 0
        self.assertGreater(lossy, len(self.SEEDS) / 8)

    def test_a_seed_gives_the_same_bytes_and_another_gives_others(self):
        scenario = self.scenario(
            clos(4, 4, 2), {"kind": "alltoall", "size": "2MB", "skew": "2us"},
            routing={"policy": "flowlet", "flowlet_gap": "1us"},
            switch={"buffer": "500KB", "ecn": {"min": "5KB", "max": "50KB"}})
        first, again, other = (self.one("run", scenario, "--seed", seed, "--capture", "host3")
                               for seed in (7, 7, 8))
        self.assertEqual(outcome(first), outcome(again))
        for name in "links.csv", "messages.csv", "host3.pcap":
            content = (first.folder / name).read_bytes()
            self.assertTrue(content == (again.folder / name).read_bytes(), name)
            self.assertFalse(content == (other.folder / name).read_bytes(), name)


if __name__ == "__main__":
    kit.main()
