"""`railfab replay --mode messages`: a recorded job reacts to the fabric as the real one would."""
import random

from capture_kit import READ_REQUEST, READ_RESPONSE, frames_of, message, paced, pcap, reth, roce, tcp
from frame_kit import frames_in
from kit import NO_CC, PCAPS, Case, clos, main, wire_us

NIC = {**NO_CC, "mtu": 4096}
RING = PCAPS / "softroce-allreduce-16.pcap.zst"


def one_way_us(size, delay_us=1):
    """Through one switch: the message, its last packet once more, and two cables."""
    return wire_us(size) + wire_us(min(size, 4096)) + 2 * delay_us


def jittered(program, hosts):
    """In each step a host dawdles, sends 16 KiB so many places ahead, and waits for the like."""
    dawdle, now_ns, psns, frames = random.Random(1).randrange, [0] * hosts, {}, []
    for distances in program:
        arrived_ns = [0] * hosts
        for host in range(hosts):
            now_ns[host] += dawdle(60_000)
            for to in ((host + distance) % hosts for distance in distances):
                psns[host, to] = psns.get((host, to), 0) + 4
                frames += paced(message(1 + host, 1 + to, 16384, psns[host, to], mtu=4096), now_ns[host])
                now_ns[host] += 4000
                arrived_ns[to] = max(arrived_ns[to], now_ns[host])
        now_ns = list(map(max, now_ns, arrived_ns))
    return frames


class Replaying(Case):
    def replay(self, *arguments, fabric=clos(1, 16, 0), gaps=0):
        return self.one("replay", *arguments, "--fabric", self.scenario(fabric, nic=NIC),
                        "--mode", "messages", "--gaps", gaps)

    def made(self, frames):
        return self.write("made.pcap", pcap(sorted(frames, key=lambda timed: timed[0])))


class RecordedJobs(Replaying):
    def test_a_ring_takes_its_steps_one_after_another_on_any_fabric(self):
        for delay_us in 1, 10:
            run = self.replay(RING, fabric=clos(1, 16, 0, delay=f"{delay_us}us"))
            self.assertNear(run["completion_us"], 90 * one_way_us(1 << 17, delay_us) + 2 * delay_us,
                            0.005)

    def test_a_ring_survives_lost_frames_and_a_file_for_each_node(self):
        lose = random.Random(1).random
        frames = [timed for timed in frames_of(RING) if lose() > 0.02]
        captures = [self.made((time + node % 5 * 10**8, frame) for time, frame in frames
                              if node in (frame[29], frame[33])) for node in range(10, 26)]
        self.assertNear(self.replay(*captures)["completion_us"], 90 * one_way_us(1 << 17) + 2, 0.005)

    def test_frames_that_hold_no_messages_are_warned_of(self):
        self.assertIn("left out 1 frame without", self.replay(PCAPS / "edge/jumbo.pcap").stderr)

    def test_losses_in_the_recorded_run_leave_no_trace(self):
        run = self.replay(PCAPS / "softroce-allreduce-4-lossy.pcap.zst")
        self.assertNear(run["completion_us"], 18 * one_way_us(1 << 15) + 2, 0.005)

    def test_an_all_to_all_sends_to_all_at_once_though_it_was_recorded_in_turn(self):
        run = self.replay(PCAPS / "softroce-alltoall-16.pcap.zst")
        self.assertNear(run["completion_us"], 3 * (15 * wire_us(1 << 17) + 4.1), 0.01)

    def test_an_all_to_all_cut_inside_its_rounds_still_takes_three(self):
        frames = frames_of(PCAPS / "softroce-alltoall-16.pcap.zst")
        seventh = len(frames) // 7
        for kept in frames[seventh:], frames[:-seventh], frames[seventh:-seventh]:
            run = self.replay(self.made(kept))
            self.assertNear(run["completion_us"], 3 * (15 * wire_us(1 << 17) + 4.1), 0.02)
            self.assertLess(run["messages"]["count"], 720 * 0.9)
            self.assertIn("inside an iteration", run.stderr)

    def test_a_capture_of_one_node_is_warned_of(self):
        frames = frames_of(PCAPS / "softroce-alltoall-16.pcap.zst")
        path = self.made(timed for timed in frames if 10 in (timed[1][29], timed[1][33]))
        self.assertIn("to or from one host", self.replay(path).stderr)
        self.assertNotIn("one host", self.replay(RING).stderr)

    def test_copies_of_retransmissions_leave_no_trace(self):
        frames = frames_of(PCAPS / "softroce-allreduce-4-lossy.pcap.zst")
        run = self.replay(self.made(frames), self.made(frames))
        self.assertNear(run["completion_us"], 18 * one_way_us(1 << 15) + 2, 0.005)

    def test_a_tcp_ring_is_a_ring_too(self):
        # 42 steps of 16 KiB and a header, after a handshake.
        run = self.replay(PCAPS / "mpi-tcp-allreduce-8.pcap.zst", "--dscp", 26)
        self.assertNear(run["completion_us"], 42 * one_way_us(16406) + 2 + 4, 0.1)

    def test_loops_and_copies_multiply_the_messages(self):
        small = PCAPS / "softroce-allreduce-4.pcap.zst"
        run = self.replay(small, "--loop", 3, "--copies", 4)
        self.assertEqual(run["messages"]["completed"], 3 * 4 * 72)
        self.assertEqual(len({row["src"] for row in run.table("messages")}), 16)
        self.assertNear(run["completion_us"], 3 * (18 * one_way_us(1 << 16) + 2), 0.02)

    def test_a_capture_without_messages_is_refused(self):
        path = self.made(paced([roce(1, 2, 17, 0, 0, bytes(4))]))
        self.assertIn("no messages to replay", self.refusal("replay", path, "--mode", "messages"))


class Dependencies(Replaying):
    def test_a_ping_pong_stays_one_and_gaps_scale_its_waits(self):
        # Each host thinks for 100 us.
        path = self.made(paced([frame for turn in range(20) for frame in
                                message(1 + turn % 2, 2 - turn % 2, 64, turn // 2)], step_ns=100_000))
        for gaps in 0, 0.5, 1:
            self.assertNear(self.replay(path, gaps=gaps)["completion_us"],
                            20 * one_way_us(64) + 2 + 19 * 100 * gaps, 0.005)

    def test_the_network_time_leaves_out_the_recorded_waits(self):
        path = self.made(paced([frame for turn in range(20) for frame in
                                message(1 + turn % 2, 2 - turn % 2, 64, turn // 2)], step_ns=100_000))
        for gaps in 0, 0.5, 1:
            run = self.replay(path, gaps=gaps)
            self.assertNear(run["network_us"], 20 * one_way_us(64) + 2, 0.005)
            shares = [found["share"] for found in run["findings"] if found["kind"] == "recorded_gaps"]
            self.assertEqual(len(shares), gaps > 0)
            self.assertNear(sum(shares) * run["completion_us"], 19 * 100 * gaps, 0.001)
        self.assertRegex(self.call("replay", path, "--mode", "messages").stdout, r"time +network ")
        self.assertNotIn("network_us", self.one("replay", path))

    def test_a_read_takes_a_round_trip(self):
        frames = []
        for psn in range(10):
            frames += [roce(1, 2, READ_REQUEST, psn, 0, reth(64))]
            frames += message(2, 1, 64, psn, READ_RESPONSE)
        self.assertNear(self.replay(self.made(paced(frames)))["completion_us"], 10 * 4 + 2, 0.02)

    def test_credits_keep_their_window(self):
        # Four messages fly at once; each is answered by a credit, which frees the fourth after it.
        frames = []
        for number in range(40):
            sent_ns = number // 4 * 50_000 + number % 4 * 100
            frames += paced(message(1, 2, 1024, number), sent_ns)
            frames += paced(message(2, 1, 8, number), sent_ns + 49_990)
        run = self.replay(self.made(frames), fabric=clos(1, 2, 0, delay="10us"))
        self.assertNear(run["completion_us"], 10 * 40 + 20, 0.01)

    def test_a_ring_through_two_nics_of_each_server_is_a_ring(self):
        frames = [timed for step in range(12) for server in range(4) for timed in
                  paced(message(10 + server, 1 + (server + 1) % 4, 4096, 4 * step), step * 4000)]
        self.assertNear(self.replay(self.made(frames))["completion_us"], 12 * one_way_us(4096) + 2,
                        0.005)

    def test_a_ring_and_then_an_all_to_all_do_not_overlap(self):
        frames = []
        for host in range(4):
            for step in range(6):
                frames += paced(message(1 + host, 1 + (host + 1) % 4, 64, step), 9000 * step)
            for ahead in range(1, 4):
                frames += paced(message(1 + host, 1 + (host + ahead) % 4, 2048, 6), 60_000)
        self.assertNear(self.replay(self.made(frames))["completion_us"], 7 * 2 + 2, 0.03)

    def test_rings_and_all_to_alls_in_any_mix_shed_their_jitter(self):
        ring, exchange = [[1]] * 14, [range(1, 8)]
        for program in (ring + exchange) * 3, ring * 3 + exchange * 3, ring + exchange * 2 + ring * 2 + exchange:
            run = self.replay(self.made(jittered(program, hosts=8)))
            self.assertNear(run["completion_us"],
                            45 * one_way_us(16384) + 3 * 6 * wire_us(16384) + 2, 0.02)

    def test_sends_that_wait_for_nothing_are_warned_of(self):
        run = self.replay(self.made(paced([roce(1, 2, 4, psn, 64) for psn in range(20)])))
        self.assertIn("no dependency was found for 100% of the sends", run.stderr)
        self.assertNotIn("dependency", self.replay(RING).stderr)


class Classes(Replaying):
    def sent_dscps(self, frames, *options):
        run = self.replay(self.made(paced(frames)), "--capture", "host1", *options)
        return {frame[15] >> 2 for frame in frames_in(run.folder / "host1.pcap")}

    def test_tcp_and_dscp_0_run_in_the_lossless_class(self):
        marked_tcp = bytearray(tcp(1, 2, 1, 1000, flags=0x18))
        marked_tcp[15] = 10 << 2
        for frames in [tcp(1, 2, 1, 1000, flags=0x18)], [bytes(marked_tcp)], message(1, 2, 64, 0, tos=0):
            self.assertEqual(self.sent_dscps(frames), {26})
            self.assertEqual(self.sent_dscps(frames, "--dscp", 0), {0})

    def test_the_lossless_class_is_the_fabrics_own(self):
        self.assertEqual(self.sent_dscps(message(1, 2, 64, 0, tos=0),
                                         "--set", "switch.dscp={26: 0, 40: 3}"), {40})

    def test_roce_keeps_any_other_class(self):
        self.assertEqual(self.sent_dscps(message(1, 2, 64, 0, tos=10 << 2)), {10})


class RoundTrip(Replaying):
    """Recorded with stragglers on a slow, oversubscribed fabric, and replayed on another."""

    RECORDED_ON, REPLAYED_ON = clos(4, 4, 2, "100Gbps"), clos(1, 16, 0, delay="2us")

    def check(self, kind, algorithm, **more):
        job = {"kind": kind, "algorithm": algorithm, "size": "1MiB", "iterations": 2, **more}
        late = {**job, "stragglers": {3: "200us", 10: "70us"}, "skew": "30us"}
        recorded = self.one("run", self.scenario(self.RECORDED_ON, late, nic=NIC),
                            "--capture", ",".join(f"host{number}" for number in range(16)))
        captures = sorted(recorded.folder.glob("*.pcap"))
        for gaps, workload in (0, job), (1, late):
            with self.subTest(gaps=gaps):
                direct = self.one("run", self.scenario(self.REPLAYED_ON, workload, nic=NIC))
                replayed = self.replay(*captures, fabric=self.REPLAYED_ON, gaps=gaps)
                self.assertEqual(replayed["messages"]["bytes"], direct["messages"]["bytes"])
                self.assertNear(replayed["completion_us"], direct["completion_us"], 0.05)

    def test_ring(self):
        self.check("allreduce", "ring")

    def test_double_binary_tree(self):
        self.check("allreduce", "tree")

    def test_two_channels_of_trees(self):
        self.check("allreduce", "tree", channels=2)

    def test_halving_and_doubling(self):
        self.check("allreduce", "halving-doubling")

    def test_all_to_all(self):
        self.check("alltoall", "direct")

    def test_tree_broadcast(self):
        self.check("broadcast", "tree")

    def test_ring_broadcast(self):
        self.check("broadcast", "ring")

    def test_pairwise_all_to_all(self):
        self.check("alltoall", "pairwise")

    def test_time_in_the_recorded_queues_is_no_wait_of_the_host(self):
        job = {"kind": "alltoall", "algorithm": "pairwise", "size": "2MiB", "iterations": 4,
               "skew": "40us", "compute": "50us"}
        slow = clos(1, 8, 0, "100Gbps", delay="5us")
        recorded = self.one("run", self.scenario(clos(1, 8, 0), job, nic=NIC),
                            "--capture", ",".join(f"host{number}" for number in range(8)))
        replayed = self.replay(*sorted(recorded.folder.glob("*.pcap")), fabric=slow, gaps=1)
        direct = self.one("run", self.scenario(slow, job, nic=NIC))
        self.assertNear(replayed["completion_us"], direct["completion_us"], 0.05)


if __name__ == "__main__":
    main()
