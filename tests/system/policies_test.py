"""What each policy does to a whole fabric."""
import random
from collections import Counter

from kit import NO_CC, PCAPS, Case, clos, main, send

SELECTIVE = {**NO_CC, "recovery": "selective"}
PERMUTATION = {"kind": "permutation", "size": "64KiB"}


def down(a, b, at="0"):
    return {"at": at, "link": [a, b], "state": "down"}


def sharing(messages):
    """How many of the messages cross each link between switches."""
    paths = [row["path"].split() for row in messages]
    return Counter(link for path in paths for link in zip(path, path[1:]))


def carried(run, source, prefix):
    return [int(row["bytes"]) for row in run.table("links") if row["from"] == source and row["to"].startswith(prefix)]


class PolicyCase(Case):
    def flows(self, *rows):
        text = "".join(",".join(map(str, (*row, "")[:5])) + "\n" for row in rows)
        return {"kind": "file", "path": str(self.write("flows.csv", "src,dst,bytes,start_ns,via\n" + text))}

    def complaint(self, *arguments):
        return self.call(*arguments, status=2).stderr

    def planned(self, *arguments, seeds=1, **sections):
        return self.runs("run", self.scenario(*arguments, **sections), "--policy", "planned", "--seeds", seeds)


class PerPacket(PolicyCase):
    def test_spray_gives_each_uplink_an_equal_share_of_a_flow(self):
        run = self.one("run", self.scenario(clos(2, 1, 4), send(0, 1, "4MiB"), nic=SELECTIVE), "--policy", "spray")
        shares = carried(run, "leaf0", "spine")
        self.assertLessEqual(max(shares) - min(shares), 16)

    def test_spray_and_letflow_honour_weights(self):
        slow = {"at": "0", "link": ["leaf1", "spine0"], "rate": "100Gbps"}
        path = self.scenario(clos(2, 1, 2), send(0, 1, "16MiB", start="2ms"), nic=SELECTIVE, events=[slow],
                             routing={"flowlet_gap": "1ns"})
        for run, tolerance in zip(self.runs("run", path, "--policy", "spray,letflow"), (0.01, 0.15)):
            light, heavy = carried(run, "leaf0", "spine")
            self.assertNear(heavy / light, 4, tolerance)

    def test_flows_and_switches_do_not_fall_into_step(self):
        shift = self.flows(*[(n, (n + 8) % 32, "4MiB", 0) for n in range(32)])
        for run in self.runs("run", self.scenario(clos(4, 8, 8), shift, nic=SELECTIVE), "--policy", "spray,adaptive"):
            self.assertBetween(run["completion_us"] / run["ideal_us"], 1, 1.2)

    def test_ecmp_qp_keeps_a_queue_pair_on_one_path(self):
        path = self.scenario(clos(2, 1, 4), send(0, 1, "1MiB"), nic={"queue_pairs": 64})
        run = self.one("run", path, "--policy", "ecmp-qp")
        self.assertEqual(run["packets"]["reordered"], 0)
        self.assertGreater(min(carried(run, "leaf0", "spine")), 0)


class Conga(PolicyCase):
    def spines_taken(self, fabric, heavy, source, destination, hop):
        """Where short flows go while a pinned one fills a link that their own leaf cannot see."""
        probes = [(source, destination, 4096, 50_000 + 5000 * n) for n in range(30)]
        path = self.scenario(fabric, self.flows(heavy, *probes), nic=NO_CC)
        return [{row["path"].split()[hop] for row in run.table("messages")
                 if row["src"] == f"host{source}" and float(row["start_us"]) >= 100}
                for run in self.runs("run", path, "--policy", "conga,flowlet")]

    def test_it_avoids_congestion_beyond_the_spine(self):
        conga, flowlet = self.spines_taken(clos(3, 2, 2), (2, 5, "16MiB", 0, "spine0"), 0, 4, 1)
        self.assertEqual((conga, flowlet), ({"spine1"}, {"spine0", "spine1"}))

    def test_news_crosses_three_tiers(self):
        conga, flowlet = self.spines_taken(clos(2, 2, 2, pods=2, cores=4), (6, 5, "16MiB", 0, "spine2"), 0, 4, 3)
        self.assertEqual((conga, flowlet), ({"spine3"}, {"spine2", "spine3"}))

    def test_an_idle_fabric_sends_no_feedback(self):
        asked = [self.one("run", self.scenario(clos(2, 1, 2), self.flows((0, 1, 4096, 0), (0, 1, 4096, gap_ns))),
                          "--policy", "conga")["policy_counters"]["conga_questions"] for gap_ns in (10**6, 10**10)]
        self.assertEqual(asked[0], asked[1])

    def test_a_senseless_interval_is_refused(self):
        path = self.scenario(clos(2, 1, 2), send(0, 1, 1), routing={"policy": "conga", "params": {"conga_interval": 5}})
        self.assertIn("conga_interval", self.complaint("run", path))


class Planned(PolicyCase):
    def test_no_permutation_collides_in_two_or_three_tiers(self):
        for fabric in clos(7, 5, 5), clos(4, 4, 4, pods=4, cores=16):
            for run in self.planned(fabric, PERMUTATION, seeds=10):
                self.assertEqual(max(sharing(run.table("messages")).values()), 1)

    def test_thin_spines_never_collide_while_a_pod_has_a_cable_for_each_flow(self):
        tables = [run.table("messages") for run in self.planned(clos(4, 4, 4, pods=2, cores=8), PERMUTATION, seeds=100)]
        worst = [max(sharing(rows).values()) for rows in tables if sum("core" in row["path"] for row in rows) <= 16]
        self.assertEqual(set(worst), {1})

    def test_parallel_cables_carry_a_flow_each(self):
        for run in self.planned(clos(6, 6, 2, uplink={"count": 3}), PERMUTATION, seeds=10):
            self.assertLess(max(int(row["bytes"]) for row in run.table("links")), 2 * 65536)

    def test_too_many_flows_are_shared_out_evenly(self):
        draw = random.Random(1)
        pairs = [pair for pair in ((draw.randrange(24), draw.randrange(24)) for _ in range(400)) if pair[0] // 4 != pair[1] // 4]
        (run,) = self.planned(clos(6, 4, 3), self.flows(*[(*pair, 1, 0) for pair in pairs]))
        leaving, reaching = (Counter(f"leaf{pair[end] // 4}" for pair in pairs) for end in (0, 1))
        for (a, b), count in sharing(run.table("messages")).items():
            self.assertLessEqual(count, -(-(leaving[a] or reaching[b]) // 3))

    def test_each_step_of_a_collective_is_free_of_collisions(self):
        ranks = random.Random(2).sample(range(16), 16)
        for kind, algorithm in ("alltoall", "pairwise"), ("allreduce", "halving-doubling"), ("allreduce", "ring"):
            (run,) = self.planned(clos(4, 4, 4), {"kind": kind, "algorithm": algorithm, "size": "1MiB", "ranks": ranks})
            steps = {}
            for row in run.table("messages"):
                a, b = (ranks.index(int(row[end][4:])) for end in ("src", "dst"))
                step = {"pairwise": (b - a) % 16, "halving-doubling": a ^ b, "ring": 0}[algorithm]
                steps.setdefault(step, {})[a] = row
            self.assertEqual(max(count for step in steps.values() for count in sharing(step.values()).values()), 1, algorithm)

    def test_flows_far_apart_in_time_are_planned_apart(self):
        draw = random.Random(3)
        rows = [(a, b, 4096, wave * 10**6) for wave in range(5) for a, b in enumerate(draw.sample(range(16), 16)) if a != b]
        draw.shuffle(rows)
        messages = self.planned(clos(4, 4, 4), self.flows(*rows))[0].table("messages")
        for start in {row["start_us"] for row in messages}:
            self.assertEqual(max(sharing(row for row in messages if row["start_us"] == start).values()), 1)

    def test_the_plan_goes_round_failed_links(self):
        events = [down("leaf0", "spine0"), down("leaf1", "spine1")]
        for run in self.planned(clos(6, 4, 6), {**PERMUTATION, "start": "2ms"}, events=events, seeds=10):
            self.assertEqual((max(sharing(run.table("messages")).values()), run["packets"]["dropped"]), (1, 0))

    def test_failed_links_cost_no_collision_where_a_plan_is_known_to_exist(self):
        for seed in range(6):
            draw = random.Random(seed)
            # Each leaf has lost one spine, and each spine can carry a ring of the leaves that it has left.
            dead = [leaf % 5 for leaf in draw.sample(range(10), 10)]
            pairs = []
            for spine in range(5):
                ring = draw.sample([leaf for leaf in range(10) if dead[leaf] != spine], 8)
                pairs += zip(ring, ring[1:] + ring[:1])
            rows = [(4 * a, 4 * b, 1, 2 * 10**6) for a, b in draw.sample(pairs, len(pairs))]
            rows = [(a + sum(row[0] == a for row in rows[:n]), b, *rest) for n, (a, b, *rest) in enumerate(rows)]
            events = [down(f"leaf{leaf}", f"spine{spine}") for leaf, spine in enumerate(dead)]
            (run,) = self.planned(clos(10, 4, 5), self.flows(*rows), events=events)
            self.assertEqual(max(sharing(run.table("messages")).values()), 1, seed)

    def test_a_failure_moves_only_the_flows_that_it_must(self):
        shift = self.flows(*[(n, (n + 4) % 16, 4096, 2 * 10**6) for n in range(16)])
        before, after = ({row["src"]: row["path"] for row in self.planned(clos(4, 4, 6), shift, events=events)[0].table("messages")}
                         for events in ([], [down("leaf0", "spine0")]))
        for host, path in before.items():
            self.assertEqual(after[host] == path, "leaf0 spine0" not in path and "spine0 leaf0" not in path)

    def test_a_pin_holds_under_any_policy(self):
        path = self.scenario(clos(2, 2, 2, pods=2, cores=4), self.flows((0, 4, "64KiB", 0, "core3"), (1, 2, "64KiB", 0, "spine0")))
        for run in self.runs("run", path, "--policy", "ecmp,spray,conga,planned"):
            self.assertEqual({row["path"] for row in run.table("messages")},
                             {"leaf0 spine1 core3 spine3 leaf2", "leaf0 spine0 leaf1"})

    def test_a_pin_that_cannot_hold_is_refused(self):
        for row, cause in ((0, 2, 1, 0, "spine9"), "flows.csv:2: via"), ((0, 2, 1, 0, "host1"), "not a switch"), \
                          ((0, 1, 1, 0, "spine0"), "shortest paths"), ((0, 2, 1, 0, "leaf2"), "shortest paths"):
            self.assertIn(cause, self.complaint("run", self.scenario(clos(3, 2, 2), self.flows(row))))

    def test_flows_that_cannot_be_known_are_refused(self):
        path = self.scenario(clos(2, 2, 2), PERMUTATION, nic={**SELECTIVE, "entropy": "packet"})
        self.assertIn("nic.entropy", self.complaint("run", path, "--policy", "planned"))
        self.assertIn("--mode messages", self.complaint("replay", PCAPS / "softroce-allreduce-4.pcap.zst", "--policy", "planned"))

    def test_trace_follows_the_plan(self):
        path = self.scenario(clos(2, 2, 4), self.flows((0, 2, 1, 0, "spine3")))
        hop = self.ask("trace", path, "host0", "host2")["flow"]["hops"][0]
        self.assertEqual(hop["to"], "spine3")
        self.assertIn("flow rule", hop["why"])


if __name__ == "__main__":
    main()
