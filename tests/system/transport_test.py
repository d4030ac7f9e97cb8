"""Selective recovery, NSCC, trimming and entropy in whole fabrics, on both clocks."""
import re

import kit
from frame_kit import frames_in, is_sound, tshark
from kit import NO_CC, ROOT, clos, outcome, rows_of, send, wire_us

SELECTIVE = {**NO_CC, "recovery": "selective"}
NSCC = {"congestion_control": "nscc"}
LOSSY = {"pfc": {"enabled": False}}
SHALLOW = {**LOSSY, "buffer": "200KB", "ecn": {"min": "10KB", "max": "60KB"}}
TRIMMING = {**SHALLOW, "trimming": True}
ALL_TO_ALL = {"kind": "alltoall", "size": "1200KB"}


class Reordering(kit.Case):
    def test_a_lossless_fabric_resends_nothing_however_far_pauses_skew_its_paths(self):
        scenario = self.scenario(clos(3, 8, 4, uplink={"rate": "100Gbps"}), send("8-23", 0, "2MB"),
                                 {"kind": "alltoall", "size": "2MB"}, switch={"buffer": "1MB"},
                                 nic={**SELECTIVE, "entropy": "packet"})
        for run in self.runs("run", scenario, "--policy", "ecmp,spray,adaptive"):
            self.assertGreater(min(run["pause_frames"], run["packets"]["reordered"]), 0)
            self.assertEqual(run["packets"]["retransmitted"], 0)

    def test_entropy_for_each_packet_lets_one_flow_fill_all_paths(self):
        scenario = self.scenario(clos(2, 1, 4, uplink={"rate": "100Gbps"}), send(0, 1, "32MiB"), nic=SELECTIVE)
        fixed, packet = self.runs("run", scenario, "--sweep", "nic.entropy=fixed,packet")
        self.assertNear(fixed["completion_us"], wire_us(32 << 20, gbps=100), 0.01)
        self.assertBetween(packet["completion_us"] / wire_us(32 << 20), 1, 1.1)

    def test_entropy_on_congestion_parts_flows_that_collide(self):
        scenario = self.scenario(clos(2, 4, 8), *(send(n, 4 + n, "32MiB") for n in range(4)),
                                 switch={"ecn": {"min": "20KB", "max": "100KB"}}, nic=NSCC)
        worst = [max(run["completion_us"] for run in self.runs(
            "run", scenario, "--seeds", 4, "--set", f"nic.entropy={entropy}")) / wire_us(32 << 20)
            for entropy in ("fixed", "congestion")]
        self.assertGreater(worst[0], 1.9)
        self.assertLess(worst[1], 1.3)

    def test_a_path_is_that_of_the_first_packet_and_replies_keep_the_source_port(self):
        spines = [f"spine{n}" for n in range(4)]
        run = self.one("run", self.scenario(clos(2, 6, 4), *(send(n, 6 + n, "100KB") for n in range(6)),
                                            nic={**SELECTIVE, "entropy": "packet"}),
                       "--capture", ",".join(spines))
        fields = "infiniband.bth.opcode", "ip.src", "udp.srcport"
        rows = [(spine, *map(row.get, fields)) for spine in spines
                for row in tshark(run.folder / f"{spine}.pcap", *fields)]
        firsts = sorted((source, spine) for spine, opcode, source, _ in rows if opcode == "6")
        messages = sorted(run.table("messages"), key=lambda message: message["src"])
        self.assertEqual([m["path"].split()[1] for m in messages], [spine for _, spine in firsts])
        self.assertLessEqual({row[3] for row in rows if row[1] == "17"},
                             {row[3] for row in rows if row[1] != "17"})


class Loss(kit.Case):
    def test_a_lossy_link_costs_its_losses_and_no_timeout_even_under_pfc(self):
        run = self.one("run", self.scenario(
            clos(2, 1, 1), send(0, 1, "16MiB"), nic=SELECTIVE,
            events=[{"at": "0us", "link": ["leaf0", "spine0"], "loss": 0.02}]))
        self.assertBetween(run["packets"]["retransmitted"] / run["packets"]["dropped"], 0.8, 1.5)
        self.assertLess(run["completion_us"], 1.03 * wire_us(16 << 20) + 100)

    def test_nscc_keeps_a_shallow_incast_busy_with_or_without_trimming(self):
        for switch in SHALLOW, TRIMMING:
            run = self.one("run", self.scenario(clos(1, 17, 0), send("1-16", 0, "4MiB"), switch=switch, nic=NSCC))
            self.assertBetween(run["completion_us"] / (16 * wire_us(4 << 20)), 1, 1.1)
            self.assertGreater(run["packets"]["retransmitted"], 0)

    def test_each_trimmed_packet_is_sent_again_once(self):
        run = self.one("run", self.scenario(clos(1, 5, 0), send("1-4", 0, "1MB"), switch=TRIMMING, nic=NSCC))
        self.assertGreater(run["packets"]["trimmed"], 0)
        self.assertEqual(run["packets"]["retransmitted"], run["packets"]["trimmed"])


class Nscc(kit.Case):
    def test_one_flow_runs_at_line_rate_on_any_fabric(self):
        for fabric, gbps, peer in ((clos(1, 2, 0, "25Gbps"), 25, 1), (clos(2, 1, 1, "800Gbps", "5us"), 800, 1),
                                   (clos(1, 1, 1, pods=2, cores=1), 400, 1)):
            plain, nscc = self.runs("run", self.scenario(fabric, send(0, peer, "16MiB")),
                                    "--sweep", "nic.congestion_control=none,nscc")
            self.assertNear(nscc["completion_us"], plain["completion_us"], 0.001)
            self.assertGreater(nscc["completion_us"], wire_us(16 << 20, gbps=gbps))

    def test_the_base_round_trip_is_the_same_from_a_topology_file(self):
        folder = ROOT / "tests/peer-runs/permutation-128"
        for fabric in clos(8, 16, 16, "100Gbps"), {"topology": "file", "path": str(folder / "topology.txt")}:
            run = self.one("run", self.scenario(fabric, send(0, 127, 1), nic=NSCC))
            value, unit = re.search(r"base_rtt: auto # ([\d.]+)(\w+)", (run.out / "scenario.yaml").read_text()).groups()
            self.assertNear(float(value) * {"us": 1, "ns": 1e-3, "ps": 1e-6}[unit],
                            8 + 4 * (4178 + 102) * 8 / 100e3, 1e-6)

    def test_a_permutation_takes_about_as_long_as_in_the_uec_simulator(self):
        folder = ROOT / "tests/peer-runs/permutation-128"
        theirs = [int(row["fct_ns"]) / 1000 for row in rows_of(folder / "uec-reps.fct.csv")]
        run = self.one("run", self.scenario(
            clos(8, 16, 16, "100Gbps"), {"kind": "file", "path": str(folder / "flows.csv")},
            switch=LOSSY, nic={**NSCC, "mtu": 1000, "entropy": "packet"}))
        self.assertNear(run["messages"]["time_us"]["mean"] / 371.35, sum(theirs) / len(theirs) / 365.4, 0.1)

    def test_what_cannot_work_is_refused_by_its_key(self):
        for nic, words in (({**NSCC, "recovery": "go-back-n"}, "nic.recovery: nscc needs"),
                           ({"recovery": "sack"}, "choose from go-back-n, selective"),
                           ({"entropy": "packets"}, "nic.entropy"), ({"ack_dscp": 64}, "nic.ack_dscp"),
                           ({"nscc": {"target_delay": "0us"}}, "nic.nscc.target_delay")):
            self.assertIn(words, self.refusal("run", self.scenario(clos(1, 2, 0), send(0, 1, 1), nic=nic)))


class BothClocks(kit.Case):
    def compare(self, nic, switch, policy="ecmp", events=()):
        arguments = ("run", self.scenario(clos(2, 3, 2, uplink={"rate": "100Gbps"}), ALL_TO_ALL,
                                          nic={"mtu": 1024, **nic}, switch=switch, events=events),
                     "--policy", policy, "--capture", "host0,leaf0")
        virtual, live = self.one(*arguments), self.one(*arguments, "--live")
        self.assertEqual(outcome(live), {**outcome(virtual), "clock": "live"})
        for path in virtual.folder.iterdir():
            self.assertTrue(path.read_bytes() == (live.folder / path.name).read_bytes(), path.name)
        return live

    def test_selective_recovery_with_loss_and_probes_in_frames_that_tshark_decodes(self):
        run = self.compare({**SELECTIVE, "entropy": "packet", "ack_dscp": 46}, {**SHALLOW, "vlan": 9},
                           events=[{"at": "0us", "link": ["leaf0", "spine0"], "loss": 0.3}])
        self.assertGreater(min(run["packets"]["dropped"], run["packets"]["reordered"]), 0)
        fields = "infiniband.bth.opcode", "infiniband.bth.a", "ip.dsfield.dscp", "_ws.malformed"
        rows = tshark(run.folder / "leaf0.pcap", *fields)
        self.assertEqual({row[fields[3]] for row in rows}, {""})
        self.assertEqual({(row[fields[1]] in ("1", "True"), row[fields[2]]) for row in rows if row[fields[0]] == "17"},
                         {(False, "46"), (True, "26")})
        self.assertTrue(all(map(is_sound, frames_in(run.folder / "leaf0.pcap"))))

    def test_nscc_with_trimming_and_spraying(self):
        self.assertGreater(self.compare(NSCC, TRIMMING, "spray")["packets"]["trimmed"], 0)

    def test_nscc_with_entropy_on_congestion(self):
        self.assertGreater(self.compare({**NSCC, "entropy": "congestion"}, SHALLOW)["packets"]["reordered"], 0)

    def test_go_back_n_with_trimming_dcqcn_and_entropy_on_congestion(self):
        run = self.compare({"entropy": "congestion", "timeout": "200us", "retries": 1000}, TRIMMING)
        self.assertGreater(min(run["packets"]["trimmed"], run["cnps"]), 0)


if __name__ == "__main__":
    kit.main()
