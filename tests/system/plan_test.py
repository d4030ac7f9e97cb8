"""`railfab plan` counts rightly, and its designs are the fabrics that its scenarios build."""
import collections
import random

from kit import ROOT, Case, main


def cluster(gpus, domain, radix, *more):
    return ("plan", "--gpus", gpus, "--domain", domain, "--radix", radix, *more)


class PlanCase(Case):
    def designs(self, *arguments):
        return {design["topology"]: design for design in self.ask(*cluster(*arguments))["designs"]}

    def written(self, name, *arguments):
        return self.write("plan.yaml", self.call(*cluster(*arguments), "--scenario", name).stdout)


class Counts(PlanCase):
    def test_full_fat_trees_have_their_closed_forms(self):
        # With k ports: k hosts on one switch, k^2/2 on 3k/2 in two tiers, k^3/4 on 5k^2/4 in three.
        for k in 4, 6, 48, 64:
            for tiers, hosts, switches in (1, k, 1), (2, k**2 // 2, 3 * k // 2), (3, k**3 // 4, 5 * k**2 // 4):
                clos = self.designs(hosts, 1, k)["clos"]
                self.assertEqual([clos[key] for key in ("tiers", "switches", "transceivers", "bisection_gbps")],
                                 [tiers, switches, 2 * tiers * hosts, 200 * hosts])

    def test_one_gpu_more_takes_another_tier_or_does_not_fit(self):
        self.assertEqual([self.designs(gpus, 1, 8)["clos"]["tiers"] for gpus in (9, 33)], [2, 3])
        self.assertIn("nothing fits: three tiers of 8-port switches cannot join 129 GPUs",
                      self.refusal(*cluster(129, 1, 8)))

    def test_rail_only_saves_what_its_paper_reports(self):
        # 128 GPUs on a rail take 4 leaves and 2 spines of 64 ports, one switch of 128, or half one of 256.
        for radix, counts, cost, power in ((64, (2560, 196608, 1536, 131072), 0.38, 0.37),
                                           (128, (1280, 196608, 256, 65536), 0.77, 0.75),
                                           (256, (384, 131072, 128, 65536), 0.62, 0.60)):
            _, rail, only = self.designs(32768, 256, radix).values()
            self.assertEqual(tuple(d[key] for d in (rail, only) for key in ("switches", "transceivers")), counts)
            self.assertAlmostEqual(1 - only["cost_usd"] / rail["cost_usd"], cost, delta=0.006)
            self.assertAlmostEqual(1 - only["power_w"] / rail["power_w"], power, delta=0.006)

    def test_oversubscription_moves_ports_from_uplinks_to_hosts(self):
        for ratio in "3", "3:1", "6:2":
            clos = self.designs(3072, 8, 64, "--oversubscription", ratio)["clos"]
            self.assertEqual([clos[key] for key in ("leaves", "spines", "oversubscription", "bisection_gbps")],
                             [3072 / 48, 16, 3, 64 * 16 * 400 / 2])

    def test_a_server_keeps_a_rail_for_each_gpu_unless_told_otherwise(self):
        rail = self.designs(800, 8, 64)["rail"]
        self.assertEqual((rail["rails"], rail["leaves"], rail["hosts_per_leaf"]), (8, 32, 25))
        rail = self.designs(800, 8, 64, "--rails", 2)["rail"]
        self.assertEqual((rail["rails"], rail["leaves"]), (2, 2 * 13))

    def test_prices_are_options_and_the_rest_are_marked_assumed(self):
        arguments = cluster(10, 2, 16, "--port-price", 100, "--transceiver-power", 2.5)
        plan = self.ask(*arguments)
        self.assertEqual((plan["designs"][0]["cost_usd"], plan["designs"][0]["power_w"]),
                         (16 * 100 + 20 * 199, 16 * 18 + 20 * 2.5))
        self.assertEqual(plan["assumed"], ["transceiver_usd", "port_w"])
        self.assertIn("Assumed, for 400G: $199 a transceiver, 18 W a switch port.", self.call(*arguments).stdout)

    def test_cost_and_power_are_left_out_at_a_rate_without_prices(self):
        arguments = cluster(10, 2, 16, "--rate", "800Gbps", "--port-price", 100)
        plan, text = self.ask(*arguments), self.call(*arguments).stdout
        self.assertEqual({design[key] for design in plan["designs"] for key in ("cost_usd", "power_w")}, {None})
        self.assertEqual((list(plan["each"].values()), plan["assumed"]), ([100, None, None, None], []))
        self.assertNotRegex(text, "kW|vs clos|a GPU|Assumed|nan")
        self.assertRegex(text, "Cost is left out.*give --transceiver-price.\nPower .*--port-power and --transceiver-power")
        clos = self.ask(*arguments, "--transceiver-price", 7)["designs"][0]
        self.assertEqual((clos["cost_usd"], clos["power_w"]), (16 * 100 + 20 * 7, None))

    def test_a_part_of_a_domain_is_rounded_up_with_a_warning(self):
        self.assertIn("plans for 1,008", self.call(*cluster(1000, 72, 64)).stderr)
        self.assertEqual(self.ask(*cluster(1000, 72, 64))["gpus"], 14 * 72)

    def test_a_design_that_does_not_fit_is_left_out_with_its_reason(self):
        plan = self.ask(*cluster(1008, 72, 8))
        self.assertEqual([design["topology"] for design in plan["designs"]], ["rail-only"])
        self.assertIn("cannot join 1,008 GPUs", plan["left_out"][0]["reason"])
        self.assertIn("no clos design fits", self.refusal(*cluster(1008, 72, 8, "--scenario", "clos")))

    def test_the_manual_shows_what_is_printed(self):
        self.assertIn(self.call(*cluster(7200, 72, 128)).stdout, (ROOT / "docs/plan.md").read_text(encoding="utf-8"))

    def test_bad_usage_is_refused_by_name(self):
        self.assertIn("--radix", self.refusal("plan", "--gpus", 8, "--domain", 8))
        for more in (("--gpus", 0), ("--radix", "many"), ("--oversubscription", "1:2"), ("--oversubscription", "2:0"),
                     ("--rails", 3), ("--rate", 400), ("--port-price", -1), ("--scenario", "torus"),
                     ("--scale-up", "1Tbps"), ("--scenario", "rail", "--json")):
            self.assertIn(more[0], self.refusal(*cluster(64, 8, 16, *more)))


class Scenarios(PlanCase):
    def check(self, design, gpus, radix, ratio, path):
        described = self.ask("validate", path)
        self.assertEqual(described["hosts"], gpus)
        for key in "switches", "links", "oversubscription", "bisection_gbps":
            self.assertAlmostEqual(described[key], design[key], msg=key)
        self.assertEqual([tier["switches"] for tier in described["tiers"]],
                         [design[key] for key in ("leaves", "spines", "cores")][:design["tiers"]])
        self.assertLessEqual(design["oversubscription"], ratio)
        run = self.one("run", path, "--set", "workload.0.size=1")
        ports = collections.Counter(link["from"] for link in run.table("links"))
        self.assertLessEqual(max(ports.values()), radix)
        self.assertEqual(sum(ports.values()), design["transceivers"])

    def test_any_design_runs_within_its_radix_and_with_the_counts_of_the_plan(self):
        draw, seen = random.Random(7), set()
        for _ in range(30):
            domain, radix, ratio = draw.choice((1, 2, 3, 6, 8)), draw.randint(7, 17), draw.choice((1, 1, 1.5, 4))
            gpus = domain * draw.randint(2, draw.choice((4, 40, 160, radix**3 // 8)) // domain + 2)
            arguments = gpus, domain, radix, "--oversubscription", ratio
            for name, design in self.designs(*arguments).items():
                with self.subTest(name, arguments=arguments):
                    self.check(design, gpus, radix, ratio, self.written(name, *arguments))
                seen.add((name, design["tiers"]))
        self.assertEqual(len(seen), 3 * 3)

    def test_the_rates_reach_the_scenario(self):
        text = self.written("rail", 64, 8, 16, "--rate", "800G", "--scale-up", "900GB/s").read_text()
        self.assertRegex(text, r"link: \{rate: 800Gbps.*\n  scale_up: \{rate: 7200Gbps")

    def test_a_domain_larger_than_a_server_needs_its_scale_up_rate(self):
        self.assertIn("needs --scale-up", self.refusal(*cluster(18, 9, 32, "--scenario", "rail")))
        self.assertIn("rate: 7200Gbps", self.written("rail", 18, 9, 32, "--scale-up", "900GB/s").read_text())

    def test_a_design_too_large_to_run_is_priced_but_not_written(self):
        self.assertEqual(self.designs(524288, 8, 128)["clos"]["switches"], 5 * 128**2 // 4)
        self.assertIn("not run: fabric: this fabric has 1,048,576 hosts",
                      self.refusal(*cluster(1048576, 8, 256, "--scenario", "clos")))


if __name__ == "__main__":
    main()
