"""Captures from mirrors, tunnels and shared networks give the job that a plain capture gives."""
import random
import struct

from capture_kit import ACK, MACS, SEND, ip, message, paced, pcap, roce, tcp
from frame_kit import frames_in, invariant, tagged, tshark, whole_pcap, write_frame
from kit import Case, main

SECOND_NS = 10**9


def udp(port, body, source=8, to=9, **how):
    return ip(source, to, 17, struct.pack("!4H", 50000, port, 8 + len(body), 0) + body, **how)


def vxlan(frame, vni=1, **how):
    return udp(4789, struct.pack("!II", 8 << 24, vni << 8) + frame, **how)


def geneve(frame, vni=1):
    return udp(6081, struct.pack("!HHI", 1 << 8, 0x6558, vni << 8) + bytes(4) + frame)


def mpls(frame, label=100):
    return MACS + struct.pack("!HI", 0x8847, label << 12 | 0x140) + frame[14:]


def shim(header):
    return lambda frame: frame[:12] + bytes.fromhex(header) + frame[12:]


def fragments(frame, ident, size=400):
    """The fragments of an IPv4 or IPv6 packet without options."""
    ipv6 = frame[14] >> 4 == 6
    at = 54 if ipv6 else 34
    pieces = []
    for offset in range(0, len(frame) - at, size):
        data, more = frame[at + offset:][:size], at + offset + size < len(frame)
        if ipv6:
            header = frame[:18] + struct.pack("!HB", 8 + len(data), 44) + frame[21:at]
            header += struct.pack("!BBHI", frame[20], 0, offset | more, ident)
        else:
            fields = struct.pack("!3H", 20 + len(data), ident, more << 13 | offset // 8)
            header = frame[:16] + fields + frame[22:at]
        pieces.append(header + data)
    return pieces


def job(psn=0, count=3, msn=1, peer_qp=2, **how):
    """Messages of 2,048 bytes from host 1 to host 2, and their acknowledgements unless msn is 0."""
    frames = []
    for number in range(count):
        frames += message(1, 2, 2048, psn + 2 * number, **how)
        if msn:
            aeth = struct.pack("!I", 0x1F << 24 | msn + number)
            frames.append(roce(2, 1, ACK, psn + 2 * number + 1, extension=aeth, qp=peer_qp))
    return frames


def from_mac(frame, number):
    return frame[:10] + struct.pack("!H", number) + frame[12:]


def interleaved(*lists):
    return [frame for group in zip(*lists) for frame in group]


class Captures(Case):
    def survey(self, timed_frames, snap=65535):
        return self.ask("inspect", self.write("in.pcap", pcap(timed_frames, snap)))

    def assertHolds(self, survey, **wanted):
        self.assertEqual({key: survey[key] for key in wanted}, wanted)

    def assertJobs(self, survey, messages, queue_pairs, retransmitted=0, missing_frames=0):
        self.assertHolds(survey, messages=messages, payload_bytes=2048 * messages, hosts=2,
                         queue_pairs=queue_pairs, retransmitted=retransmitted,
                         missing_frames=missing_frames)

    def replayed(self, frames):
        path = self.write("in.pcap", whole_pcap(paced(frames)))
        run = self.one("replay", path, "--capture", "host1")
        return [invariant(frame) for frame in frames_in(run.folder / "host1.pcap")]


class Tunnels(Captures):
    WRAPPERS = {
        "geneve": geneve,
        "mpls": mpls,
        "tzsp": lambda frame: udp(37008, bytes.fromhex("01000001 00 2902abcd 01") + frame),
        "ipv4 in ipv6": lambda frame: ip("fd00::8", "fd00::9", 4, frame[14:]),
        "vn-tag": shim("8926 00000005"),
        "e-tag": shim("893f 000000050000"),
        "arista": shim("d28b 0001 0010 6553f100 00000000"),
    }

    def test_the_job_inside_is_the_one_that_tshark_reads(self):
        frames = [wrap(frame) for number, wrap in enumerate(self.WRAPPERS.values())
                  for frame in message(1, 2, 2048, 2 * number)]
        path = self.write("in.pcap", whole_pcap(paced(frames)))
        psns = [int(row["infiniband.bth.psn"]) for row in tshark(path, "infiniband.bth.psn")]
        self.assertEqual(psns, list(range(len(frames))))
        self.assertJobs(self.ask("inspect", path), len(self.WRAPPERS), 1)
        run = self.one("replay", path, "--mode", "messages")
        self.assertEqual(run["messages"]["count"], len(self.WRAPPERS))

    def test_the_inner_frames_are_replayed(self):
        frames = [write_frame(1, 2, psn) for psn in range(len(self.WRAPPERS))]
        wrapped = [wrap(frame) for wrap, frame in zip(self.WRAPPERS.values(), frames)]
        self.assertEqual(self.replayed(wrapped), list(map(invariant, frames)))

    def test_frames_that_a_switch_sliced_keep_their_lengths(self):
        self.assertJobs(self.survey(paced([frame[:96] for frame in job()])), 3, 1)

    def test_a_gre_payload_that_is_not_read_is_named(self):
        survey = self.survey(paced([ip(8, 9, 47, bytes.fromhex("0000 abcd") + bytes(64))]))
        self.assertRegex(survey["warnings"][0], r"in\.pcap: .*GRE.*0xabcd")

    def test_a_udp_tunnel_that_cannot_be_opened_is_named(self):
        survey = self.survey(paced([geneve(frame) for frame in job()]), snap=52)
        self.assertRegex(survey["warnings"][0], r"in\.pcap: .* 9 tunnelled frames .*port 6081")
        self.assertEqual(self.survey(paced([udp(37008, bytes(64))]))["warnings"], [])

    def test_a_pseudowire_may_carry_labels_and_other_tags(self):
        for name in "mpls", "vn-tag", "e-tag", "arista":
            frames = [mpls(bytes(18) + self.WRAPPERS[name](frame)) for frame in job()]
            self.assertJobs(self.survey(paced(frames)), 3, 1)

    def test_a_super_frame_is_cut_for_the_mtu_that_its_tunnels_leave(self):
        def mirror(frame):
            return ip(6, 7, 47, bytes.fromhex("0000 88be") + frame)

        for wrap, mtu in ((vxlan, 1450), (vxlan, 1500), (vxlan, 8950), (geneve, 1446),
                          (lambda frame: mirror(vxlan(vxlan(frame))), 1400),
                          (lambda frame: ip(8, 9, 4, frame[14:]), 1480)):
            frames = self.replayed([wrap(tcp(1, 2, 0, 5 * (mtu - 40)))])
            self.assertEqual(len(frames), 5, mtu)
        survey = self.survey(paced([vxlan(tcp(1, 2, 0, 40 * 1410 + 1))]))
        self.assertHolds(survey, segments=41)

    def test_a_jumbo_connection_is_not_cut_for_one_write_of_a_round_size(self):
        frames = [tcp(1, 2, 0, 8960), tcp(1, 2, 8960, 2 * 1460), tcp(1, 2, 11880, 8960)]
        self.assertHolds(self.survey(paced(frames)), super_frames=0, tcp_frames=3)

    def test_sflow_is_refused_by_name_unless_it_is_beside_a_job(self):
        samples = struct.pack("!9I", 5, 1, 0x0A000008, 0, 1, 1000, 1, 1, 184) + bytes(184)
        for port, mode in (6343, "frames"), (9995, "messages"):
            frames = [udp(port, samples)] * 3 + [tcp(3, 9, 0, 100)]
            path = self.write("collector.pcap", pcap(paced(frames)))
            self.assertRegex(self.refusal("replay", path, "--mode", mode), r"collector.*sFlow")
        path = self.write("cut.pcap", pcap(paced(fragments(udp(6343, samples), 1, 80))))
        self.assertRegex(self.refusal("replay", path), r"cut.*sFlow")
        path = self.write("beside.pcap", pcap(paced([udp(6343, samples)] * 10 + job())))
        self.assertEqual(self.one("replay", path)["packets"]["delivered"], 9)


class Fragments(Captures):
    def test_a_tunnels_fragments_are_joined_in_any_order(self):
        frames = [write_frame(1, 2, psn) for psn in range(8)]
        for ends in {}, {"source": "fd00::8", "to": "fd00::9"}:
            pieces = [piece for ident, frame in enumerate(frames)
                      for piece in fragments(vxlan(frame, **ends), ident)]
            random.Random(1).shuffle(pieces)
            self.assertEqual(sorted(self.replayed(pieces)), sorted(map(invariant, frames)))

    def test_a_first_fragment_is_enough_and_later_ones_alone_are_skipped(self):
        pieces = [fragments(vxlan(frame), ident)
                  for ident, frame in enumerate(job(msn=0, count=300))]
        frames = fragments(vxlan(roce(1, 2, 7, 0, 1024)), 999)[1:]
        frames += [piece for each in pieces for piece in each[:2]]
        survey = self.survey(paced(frames), snap=192)
        self.assertJobs(survey, 300, 1)
        self.assertHolds(survey, skipped={"fragment": 2}, joined_fragments=600, other_frames=0)

    def test_a_fragmented_tunnel_inside_a_fragmented_mirror(self):
        inner = [piece for ident, frame in enumerate(job())
                 for piece in fragments(vxlan(frame), ident, 800)]
        frames = [piece for ident, frame in enumerate(inner)
                  for piece in fragments(ip(6, 7, 47, bytes.fromhex("0000 88be") + frame), ident)]
        self.assertJobs(self.survey(paced(frames)), 3, 1)

    def test_other_fragments_stay_as_they_are(self):
        frames = fragments(udp(2049, bytes(1000), 1, 2), 1)
        frames += fragments(udp(53, bytes(1000), 1, 2), 2)[1:]
        self.assertHolds(self.survey(paced(frames)), other_frames=5, skipped={}, joined_fragments=0)


class SharedAddresses(Captures):
    NETWORKS = (tagged, vxlan, geneve, mpls, lambda frame, number: ip(8, number, 4, frame[14:]))

    def test_each_vlan_or_tunnel_has_its_own_connections(self):
        for wrap in self.NETWORKS:
            tenants = [[wrap(frame, number) for frame in job(psn) + [tcp(1, 2, psn * 1000, 500)]]
                       for number, psn in ((20, 0), (30, 100))]
            self.assertHolds(self.survey(paced(interleaved(*tenants))), queue_pairs=2,
                             tcp_connections=2, payload_bytes=6 * 2048 + 1000, missing_frames=0)

    def test_like_frames_from_two_senders_are_no_copies(self):
        first = [tagged(frame, 20) for frame in job()]
        second = [tagged(from_mac(frame, 7), 30) for frame in job()]
        self.assertJobs(self.survey(paced(interleaved(first, second))), 6, 2)
        self.assertJobs(self.survey(paced(interleaved(job(), second))), 6, 2)

    def test_like_frames_in_two_vlans_are_copies_only_at_two_places(self):
        first, second = ([tagged(frame, vlan) for frame in job()] for vlan in (20, 30))
        survey = self.survey(paced(interleaved(first, second)))
        self.assertJobs(survey, 6, 2)
        self.assertRegex(survey["warnings"][0], r"9 frames differ only in the VLAN id")
        path = self.write("trunk.pcap", pcap(paced(interleaved(first, second))))
        self.assertRegex(self.call("replay", path).stderr, r"trunk\.pcap: .*VLAN id")
        paths = [self.write(f"{at}.pcap", pcap(paced(frames, at)))
                 for at, frames in enumerate((first, second))]
        self.assertJobs(self.ask("inspect", *paths), 3, 1)

    def test_two_vlans_psns_may_be_near(self):
        first = [tagged(frame, 20) for frame in job(0, 20)]
        for psn, ttl in (1, 64), (10, 64), (17, 64), (100, 63), (3000, 63):
            second = [tagged(from_mac(frame, 7), 30) for frame in job(psn, 20, ttl=ttl)]
            self.assertJobs(self.survey(paced(interleaved(first, second))), 40, 2)

    def test_a_connection_may_be_sprayed_or_rerouted_over_vlans_with_their_own_routers(self):
        for frames_at_a_time in 1, 8, 20:
            vlans = [20 + number // frames_at_a_time % 2 for number in range(40)]
            frames = [tagged(from_mac(frame, vlan), vlan)
                      for frame, vlan in zip(job(count=20, msn=0), vlans)]
            self.assertJobs(self.survey(paced(frames)), 20, 1)

    def test_a_connection_is_one_in_files_with_and_without_tags_that_start_apart(self):
        frames = job(count=100, msn=0)
        sender = self.write("sender.pcap", pcap(paced(frames)[61:]))
        receiver = self.write("receiver.pcap", pcap(paced([tagged(f, 20) for f in frames], 40500)))
        answers = paced([roce(2, 1, ACK, psn, extension=bytes(4)) for psn in range(99, 199, 2)])
        for path, delay_ns in (sender, 180000), (receiver, 140000):
            with open(path, "ab") as file:
                file.write(pcap([(time_ns + delay_ns, frame) for time_ns, frame in answers])[24:])
        self.assertJobs(self.ask("inspect", sender, receiver), 100, 1)

    def test_two_networks_may_each_have_the_same_overlay(self):
        for wrap in tagged, geneve:
            tenants = [[wrap(vxlan(frame), number) for frame in job(psn)]
                       for number, psn in ((20, 0), (30, 500))]
            self.assertJobs(self.survey(paced(interleaved(*tenants))), 6, 2)

    def test_hundreds_of_vlans_may_have_the_same_addresses(self):
        tenants = [[tagged(frame, vlan) for frame in job(10000 * vlan)] for vlan in range(1, 301)]
        self.assertJobs(self.survey(paced(interleaved(*tenants))), 900, 300)

    def test_a_frame_seen_before_and_after_a_label_swap_counts_once(self):
        before = [mpls(frame, 20) for frame in job()]
        after = [mpls(frame, 30).replace(MACS, bytes(range(2, 14)), 1) for frame in job()]
        self.assertJobs(self.survey(paced(interleaved(before, after))), 3, 1)

    def test_a_connection_routed_between_vlans_counts_once_though_each_side_lacks_frames(self):
        before = paced([tagged(frame, 20) for frame in job(count=20, msn=0)])
        after = paced([tagged(frame, 30) for frame in job(count=20, msn=0, ttl=63)], 5500)
        self.assertJobs(self.survey(sorted(before[9:20] + before[24:] + after[:30])), 20, 1)

    def test_a_connection_spread_over_tunnels_counts_once(self):
        frames = job(count=20, msn=0)
        frames[:4] = frames[3::-1]
        spread = [ip(8, 20 + number % 7, 4, frame[14:]) for number, frame in enumerate(frames)]
        self.assertJobs(self.survey(paced(spread)), 20, 1)


class ReusedQueuePairs(Captures):
    def twice(self, first, second, silence_ns=3 * SECOND_NS):
        return self.survey(paced(first) + paced(second, silence_ns))

    def test_acknowledgements_show_a_new_queue_pair(self):
        for psn in 1000, 1002, 990, 1100, 90001:
            for peer_qp in 2, 3:
                self.assertJobs(self.twice(job(1000), job(psn, peer_qp=peer_qp), 10**7), 6, 2)

    def test_the_first_acknowledgement_may_cover_as_many_messages_as_the_last_run_had(self):
        def acknowledged_once(psn, count):
            return job(psn, count, msn=0) + job(psn, count)[-1:]

        for psn, count in (0, 6), (100, 6), (100, 8):
            survey = self.twice(acknowledged_once(0, 8), acknowledged_once(psn, count), 10**7)
            self.assertJobs(survey, 8 + count, 2)
        self.assertJobs(self.twice(job(0, 1), job(100, 1)), 2, 2)

    def test_each_run_may_have_a_file_of_its_own(self):
        paths = [self.write(f"{run}.pcap", pcap(paced(job(100 * run), run * SECOND_NS)))
                 for run in (1, 2)]
        self.assertJobs(self.ask("inspect", *paths), 6, 2)

    def test_without_acknowledgements_the_psns_and_the_silence_show_it(self):
        for psn in 5000, 0, 90001:
            self.assertJobs(self.twice(job(5000, msn=0), job(psn, msn=0)), 6, 2)

    def test_an_unreliable_queue_pair_never_resends(self):
        frames = job(msn=0, count=1, kind=[opcode + 32 for opcode in SEND])
        self.assertJobs(self.twice(frames, frames, 10**7), 2, 2)

    def test_a_retransmission_after_a_long_timeout_is_still_one(self):
        acknowledged, unanswered = job(), job(msn=0)
        self.assertJobs(self.twice(acknowledged, unanswered + acknowledged[-1:]), 3, 1, 6)
        self.assertJobs(self.twice(unanswered, acknowledged), 3, 1, 6)
        self.assertJobs(self.twice(unanswered, unanswered[-2:]), 3, 1, 2)

    def test_a_long_gap_in_the_capture_is_still_one(self):
        self.assertJobs(self.twice(job(), job(2000, msn=1001)), 1003, 1, missing_frames=1994)


if __name__ == "__main__":
    main()
