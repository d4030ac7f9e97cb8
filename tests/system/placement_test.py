"""Where a replay puts its addresses, and how far a run's bytes go."""
from capture_kit import message, paced, pcap
from kit import NO_CC, NVLINK, Case, clos, main, rails, rows_of, send

RELAYING = {**NVLINK, "relay": True}
PLAIN = {**NVLINK, "relay": False}


def ring(*addresses):
    return list(zip(addresses, addresses[1:] + addresses[:1]))


def servers(count, form="192.168.0.{}"):
    return [form.format(number) for number in range(1, count + 1)]


def kinds(run):
    return [found["kind"] for found in run["findings"]]


class Placing(Case):
    def command(self, pairs, *fabrics, size=4096, mode="messages"):
        frames = [frame for source, to in pairs for frame in message(source, to, size, 0, mtu=4096)]
        options = [word for fabric in fabrics
                   for word in ("--fabric", self.scenario(fabric, nic=NO_CC))]
        pace = ("--gaps", 0) if mode == "messages" else ()
        capture = self.write("job.pcap", pcap(paced(frames)))
        return "replay", capture, "--mode", mode, *pace, *options

    @staticmethod
    def hosts(run):
        own = run.folder / "hosts.csv"
        rows = rows_of(own if own.exists() else run.out / "hosts.csv")
        return [int(row["host"].removeprefix("host")) for row in rows]

    def placed(self, pairs, fabric, *options, **how):
        return self.hosts(self.one(*self.command(pairs, fabric, **how), *options))

    def assertShares(self, run, *shares):
        for part, share in zip(("in_domain", "under_leaf", "across_spines", "relayed"), shares):
            self.assertAlmostEqual(run["locality"][part], share, msg=part)


class Auto(Placing):
    def test_servers_get_a_domain_each(self):
        for fabric in (rails(4, 4, 4, 2, scale_up=NVLINK),
                       clos(2, 8, 2, gpus_per_domain=4, scale_up=NVLINK)):
            run = self.one(*self.command(ring(*servers(3)), fabric))
            self.assertEqual(self.hosts(run), [0, 4, 8])
            self.assertEqual(run["messages"]["scale_out_bytes"], 3 * 4096)

    def test_without_domains_addresses_go_in_order(self):
        self.assertEqual(self.placed(ring(*servers(5)), clos(2, 4, 2)), [0, 1, 2, 3, 4])

    def test_a_fabrics_own_addresses_stay(self):
        fabric = rails(2, 2, 2, 2, scale_up=NVLINK)
        for mode in "frames", "messages":
            self.assertEqual(self.placed([("10.0.0.2", "10.0.1.1")], fabric, mode=mode), [2, 1])
        self.assertEqual(self.placed([("10.0.0.1", "10.0.1.2"), ("10.0.0.1", "192.168.0.1")],
                                     fabric), [0, 3, 2])

    def test_addresses_that_match_by_chance_do_not_stay(self):
        self.assertEqual(self.placed(ring("10.0.0.2", "10.0.0.3", "10.0.0.9"), clos(2, 4, 2)),
                         [0, 1, 2])

    def test_own_addresses_move_if_their_traffic_would_leave_ethernet(self):
        fabric = clos(1, 8, 0, gpus_per_domain=4, scale_up=NVLINK)
        self.assertEqual(self.placed([("10.0.0.1", "10.0.0.2")], fabric), [0, 4])
        self.assertEqual(self.placed([("10.0.0.1", "10.0.0.2")], fabric, mode="frames"), [0, 1])

    def test_subnets_become_rails(self):
        fabric = rails(8, 4, 8, 2, scale_up=NVLINK)
        for forms in (("10.1.0.1{}", "10.2.0.1{}"), ("192.168.5.{}", "192.168.9.{}"),
                      ("192.168.5.{}", "192.168.9.10{}"), ("fd00:0:0:1::{}", "fd00:0:0:2::{}")):
            pairs = [pair for form in forms for pair in ring(*servers(3, form))]
            self.assertEqual(self.placed(pairs, fabric), [0, 4, 8, 1, 5, 9], forms)

    def test_subnets_are_rails_though_traffic_crosses_them(self):
        ends = [(rail, server) for rail in (1, 2) for server in (1, 2, 3)]
        pairs = [("172.16.%d.%d" % one, "172.16.%d.%d" % other) for one in ends for other in ends
                 if one[1] != other[1]]
        self.assertEqual(self.placed(pairs, rails(8, 4, 8, 2, scale_up=NVLINK)), [0, 4, 8, 1, 5, 9])

    def test_a_subnet_for_each_server_is_no_rail(self):
        pairs = ring(*servers(3, "172.16.{}.1")) + ring(*servers(3, "172.16.{}.2"))
        self.assertEqual(self.placed(pairs, rails(4, 4, 4, 2, scale_up=NVLINK)), [0, 1, 4, 5, 8, 9])

    def test_hosts_that_never_met_may_share_a_domain(self):
        names = servers(8)
        crown = [(names[2 * one], names[2 * other + 1]) for one in range(4) for other in range(4)]
        halves = [(one, other) for one in names[:4] for other in names[4:]]
        chain = [(names[one], names[other])
                 for one, other in ((0, 2), (2, 3), (3, 1), (4, 5), (6, 7))]
        for pairs in ring(*names), crown, halves, chain:
            run = self.one(*self.command(pairs, rails(2, 4, 2, 2, scale_up=NVLINK)))
            self.assertEqual(run["messages"]["scale_out_bytes"], len(pairs) * 4096)

    def test_what_does_not_fit_is_refused(self):
        names = servers(20)
        everyone = [(one, other) for one in names for other in names if one < other]
        subnets = ring(*servers(4, "10.1.0.{}")) + ring(*servers(4, "10.2.0.{}"))
        triangle, long_ring = ring(*servers(3)), ring(*names)
        for pairs, domains in (triangle, 2), (everyone, 19), (subnets, 2), (long_ring, 2):
            text = self.refusal(*self.command(pairs, rails(domains, 4, 4, 2, scale_up=NVLINK)))
            self.assertIn("--placement", text)
            self.assertIn("--hosts", text)

    def test_copies_stay_on_ethernet_too(self):
        command = self.command([("10.0.0.2", "10.0.0.3")],
                               clos(1, 8, 0, gpus_per_domain=2, scale_up=NVLINK))
        self.assertEqual(self.one(*command, "--copies", 3)["messages"]["scale_out_bytes"], 3 * 4096)

    def test_the_placement_is_printed(self):
        command = self.command(ring(*servers(2)), rails(2, 4, 2, 2, scale_up=NVLINK))
        self.assertIn("192.168.0.1 on host0, 192.168.0.2 on host4",
                      " ".join(self.call(*command).stdout.split()))
        self.assertEqual(self.ask(*command)["summary"][0]["placement"]["hosts"],
                         {"192.168.0.1": "host0", "192.168.0.2": "host4"})


class OtherRules(Placing):
    def test_spread_goes_round_both_leaves_and_domains(self):
        run = self.one(*self.command(ring(*servers(4)), rails(4, 4, 4, 2, scale_up=PLAIN)),
                       "--placement", "spread")
        self.assertEqual(self.hosts(run), [0, 5, 10, 15])
        self.assertShares(run, 0, 0, 1, 0)

    def test_spread_reaches_the_domains_under_a_rails_other_leaves(self):
        # Leaves 0 to 3 serve domains 0 and 1, and leaves 4 to 7 domains 2 and 3.
        self.assertEqual(self.placed(ring(*servers(4)), rails(4, 4, 2, 2, scale_up=PLAIN),
                                     "--placement", "spread"), [0, 5, 8, 13])

    def test_packing_servers_into_a_domain_is_a_finding(self):
        run = self.one(*self.command(ring(*servers(3)), rails(4, 4, 4, 2, scale_up=NVLINK)),
                       "--placement", "packed")
        self.assertShares(run, 1, 0, 0, 0)
        self.assertIn("placement", kinds(run))

    def test_a_placement_that_loads_the_spines_is_a_finding(self):
        command = self.command(ring(*servers(8)), clos(2, 8, 1), size=1 << 18)
        self.assertIn("placement", kinds(self.one(*command, "--placement", "spread")))
        self.assertNotIn("placement", kinds(self.one(*command)))


class SeveralFabrics(Placing):
    RAIL = rails(4, 2, 4, 2, scale_up=PLAIN)
    CLOS = clos(2, 4, 2, gpus_per_domain=2, scale_up=NVLINK)

    def test_each_address_is_on_one_gpu_in_all_whatever_their_order(self):
        for fabrics in (self.RAIL, self.CLOS), (self.CLOS, self.RAIL):
            spread = self.runs(*self.command(ring(*servers(2)), *fabrics), "--placement", "spread",
                               "--seeds", 1)
            self.assertEqual([self.hosts(run) for run in spread], [[0, 3]] * 2)
            own = self.runs(*self.command([("10.0.0.2", "10.0.1.1")], *fabrics), "--seeds", 1)
            self.assertEqual([self.hosts(run) for run in own], [[2, 1]] * 2)

    def test_hosts_are_kept_apart_in_the_larger_domains(self):
        command = self.command(ring(*servers(2)), self.RAIL, rails(2, 4, 2, 2, scale_up=NVLINK))
        self.assertEqual([self.hosts(run) for run in self.runs(*command, "--seeds", 1)],
                         [[0, 4]] * 2)

    def test_a_fabric_that_cannot_hold_the_capture_is_named(self):
        command = self.command(ring(*servers(5)), clos(2, 4, 2), clos(2, 2, 2))
        self.assertIn(f"{command[-1]}: the capture has 5 addresses", self.refusal(*command))


class Locality(Placing):
    def all_to_all(self, fabric):
        return self.one("run",
                        self.scenario(fabric, {"kind": "alltoall", "size": "4MiB"}, nic=NO_CC))

    def test_ideal_hardware_relays_only_if_told(self):
        # Of a GPU's 15 peers, 9 are in other domains and on other rails.
        self.assertShares(self.all_to_all(rails(4, 4, 4, 1, scale_up=NVLINK)),
                          3 / 15, 3 / 15, 9 / 15, 0)

    def test_an_all_to_all_on_four_servers_of_four(self):
        # Of a GPU's 15 peers, 3 are in its domain and 3 on its rail.
        relayed = self.all_to_all(rails(4, 4, 4, 1, scale_up=RELAYING))
        self.assertShares(relayed, 3 / 15, 12 / 15, 0, 9 / 15)
        self.assertIn("relay", kinds(relayed))
        self.assertNotIn("rails", kinds(relayed))
        direct = self.all_to_all(rails(4, 4, 4, 1, scale_up=PLAIN))
        self.assertShares(direct, 3 / 15, 3 / 15, 9 / 15, 0)
        self.assertIn("rails", kinds(direct))
        self.assertShares(self.all_to_all(clos(2, 8, 1, gpus_per_domain=4, scale_up=NVLINK)),
                          3 / 15, 4 / 15, 8 / 15, 0)

    def test_a_clos_is_told_what_rails_would_keep_under_a_leaf(self):
        fabric = clos(2, 4, 1, gpus_per_domain=4, scale_up=NVLINK)
        sends = [send(gpu, gpu + 4, "1MiB") for gpu in range(4)]
        run = self.one("run", self.scenario(fabric, *sends, nic=NO_CC))
        self.assertIn("rails", kinds(run))

    def test_a_longer_way_is_named_though_it_had_no_queue(self):
        fabric = clos(2, 4, 4, gpus_per_domain=4, scale_up=NVLINK)
        self.assertEqual(kinds(self.one("run", self.scenario(fabric, send(0, 4, 4096)))),
                         ["rails", "near_ideal"])

    def test_frames_never_stay_in_a_domain(self):
        command = self.command(ring(*servers(4)), clos(2, 2, 2, gpus_per_domain=2, scale_up=NVLINK),
                               mode="frames")
        self.assertShares(self.one(*command, "--placement", "packed"), 0, 0.5, 0.5, 0)
        self.assertRegex(self.call(*command, "--placement", "packed").stdout,
                         r"0\.0% +50\.0% +50\.0%")


if __name__ == "__main__":
    main()
