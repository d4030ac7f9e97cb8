"""`kind: training` against closed forms."""
import json
import math
import re
import unittest
from statistics import NormalDist

from kit import NO_CC, ROOT, SANITIZED, Case, clos, main, outcome, rails, wire_us

# A layer has 12 H^2 weights in its matrices, and two norms.
H, SEQUENCE, FLOPS = 256, 128, 1e11
LAYER_WEIGHTS = 12 * H * H + 2 * H
LAYER_FLOPS = SEQUENCE * (24 * H * H + 4 * SEQUENCE * H)
FORWARD_US = LAYER_FLOPS / FLOPS * 1e6
ACTIVATION = SEQUENCE * H * 2
EXPERTS = {"experts": 8, "active_experts": 2}
DIMENSIONS = ("tp", "cp", "ep", "dp", "pp")


def domains(count, size, rate="3600Gbps", delay="500ns", link="400Gbps", **more):
    return rails(count, size, count, 2, link, scale_up={"rate": rate, "delay": delay}) | more


def instant(size):
    """One domain in which communication takes next to no time."""
    return domains(1, size, "100000Gbps", "10ns")


def training(layers=4, shape=(), **keys):
    return {"kind": "training", "shape": {"layers": layers, "hidden": H, "heads": 8, **dict(shape)},
            "sequence": SEQUENCE, "flops": "100GFLOPS", **keys}


class Training(Case):
    def run_of(self, fabric, entry, *arguments, status=0, **sections):
        path = self.scenario(fabric, entry, **{"nic": NO_CC, **sections})
        return self.ask("run", path, *arguments, status=status)["runs"][0]

    def step(self, fabric, entry, *arguments, **sections):
        return self.run_of(fabric, entry, *arguments, **sections)["training"][0]


class Compute(Training):
    def test_presets_have_their_published_parameters(self):
        for model, parameters, tolerance in (
                ("llama3-8b", 8_030_261_248, 0), ("llama3-70b", 70_553_706_496, 0), ("llama3-405b", 405_853_388_800, 0),
                ("mixtral-8x7b", 46_702_792_704, 0), ("gpt3-175b", 175e9, 0.005), ("deepseek-v3", 671e9, 0.001)):
            step = self.step(instant(2), {"kind": "training", "model": model, "flops": "1PFLOPS", "ranks": 0})
            self.assertNear(step["parameters"], parameters, tolerance)

    def test_a_token_of_deepseek_meets_37_billion_parameters(self):
        step = self.step(instant(2), {"kind": "training", "model": "deepseek-v3", "flops": "1PFLOPS", "ranks": 0, "sequence": 1})
        self.assertNear(step["flops_per_step"] / 6, 37e9, 0.015)

    def test_one_gpu_takes_the_flops_over_its_rate(self):
        entry = training(shape={"vocabulary": 1000}, ranks=0, global_batch=6, micro_batch=2, peak_flops="250GFLOPS")
        run = self.run_of(instant(2), entry)
        step, flops = run["training"][0], 6 * 3 * (4 * LAYER_FLOPS + 2 * SEQUENCE * H * 1000)
        self.assertEqual((step["flops_per_step"], step["micro_batches"], run["messages"]["count"]), (flops, 3, 0))
        self.assertNear(step["step_us"], flops / FLOPS * 1e6, 1e-9)
        self.assertNear(run["completion_us"], step["step_us"], 1e-9)
        self.assertNear(step["tokens_per_s"], 6 * SEQUENCE * FLOPS / flops, 1e-9)
        self.assertNear(step["mfu"], 0.4, 1e-9)

    def test_every_dimension_divides_the_work(self):
        step = self.step(instant(32), training(shape=EXPERTS, tp=2, cp=2, ep=2, pp=2, global_batch=16))
        layer = LAYER_FLOPS + SEQUENCE * (16 * H * H + 2 * H * 8)
        self.assertNear(step["compute_us"], 16 * 3 * 4 * layer / 32 / FLOPS * 1e6, 1e-6)

    def test_steps_follow_one_another_from_the_start(self):
        run = self.run_of(instant(4), training(pp=2, iterations=5, start="1ms", zero=True))
        step = run["training"][0]
        for field in "step_us", "shortest_step_us", "longest_step_us":
            self.assertNear(step[field], 3 * 3 * 2 * FORWARD_US, 0.001)
        self.assertEqual(run["messages"]["bytes"], 5 * sum(step["bytes"].values()))


class Pipeline(Training):
    def test_the_bubble_is_that_of_1f1b(self):
        for stages, batches in (4, 8), (4, 2), (4, 1), (8, 8), (2, 300):
            step = self.step(instant(stages), training(stages, pp=stages, global_batch=batches, peak_flops="100GFLOPS"))
            self.assertNear(step["step_us"], (batches + stages - 1) * 3 * FORWARD_US, 1e-4)
            self.assertNear(step["idle_us"], (stages - 1) * 3 * FORWARD_US, 1e-3)
            self.assertNear(step["mfu"], batches / (batches + stages - 1), 1e-4)

    def test_layers_that_do_not_divide_are_all_run(self):
        step = self.step(instant(3), training(7, pp=3, global_batch=1))
        self.assertNear(step["step_us"], 7 * 3 * FORWARD_US, 1e-4)

    def test_only_the_time_in_transit_is_exposed(self):
        step = self.step(clos(1, 2, 0, rate="1Gbps"), training(2, pp=2, global_batch=1))
        transit = wire_us(ACTIVATION, gbps=1) + wire_us(4096, gbps=1) + 2
        self.assertNear(step["exposed_us"]["pp"], transit, 0.005)
        self.assertNear(step["step_us"], 6 * FORWARD_US + 2 * transit, 0.001)
        self.assertNear(step["cross_domain"]["time_share"], transit / step["step_us"], 0.005)


class Bytes(Training):
    def test_each_dimension_sends_what_its_formula_says(self):
        tp, cp, pp, dp, batches, layers = 4, 2, 2, 2, 3, 4
        run = self.run_of(domains(8, 4), training(layers, tp=tp, cp=cp, pp=pp, global_batch=dp * batches))
        step, passes = run["training"][0], 2 * batches * dp
        wanted = {"tp": passes * layers * 2 * 2 * (tp - 1) * ACTIVATION, "cp": passes * layers * (cp - 1) * 2 * ACTIVATION,
                  "ep": 0, "dp": 2 * (dp * cp - 1) * 2 * (layers * LAYER_WEIGHTS + H), "pp": passes * (pp - 1) * ACTIVATION}
        self.assertEqual(step["bytes"], wanted)
        self.assertEqual(run["messages"]["bytes"], sum(wanted.values()))
        self.assertEqual(run["messages"]["scale_out_bytes"], sum(wanted.values()) - wanted["tp"])
        self.assertEqual(step["cross_domain"]["bytes"], run["messages"]["scale_out_bytes"])
        self.assertNear(step["cross_domain"]["byte_share"], 1 - wanted["tp"] / sum(wanted.values()), 1e-9)

    def test_experts_are_reduced_only_among_their_own_replicas(self):
        ep, dp, expert = 4, 8, 8 * H * H
        step = self.step(domains(2, 4), training(3, {**EXPERTS, "dense_layers": 1}, ep=ep))
        shared = 3 * LAYER_WEIGHTS + H + 2 * (8 * H - expert)
        self.assertEqual(step["bytes"]["dp"], 2 * (dp - 1) * 2 * shared + 2 * (dp // ep - 1) * 2 * 2 * 8 * expert)
        self.assertEqual(step["bytes"]["ep"], dp * 2 * 4 * 2 * ACTIVATION * (ep - 1) // ep)

    def test_zero_reduces_gradients_and_gathers_weights_each_in_its_precision(self):
        step = self.step(domains(2, 2), training(zero=True, precision="fp8", gradient_precision="fp32", bucket="1MB"))
        self.assertEqual(step["bytes"]["dp"], 3 * (4 + 1) * (4 * LAYER_WEIGHTS + H))

    def test_a_tied_embedding_is_held_once_or_summed_between_the_end_stages(self):
        tied = {"vocabulary": 1000, "tied": True}
        self.assertEqual(self.step(instant(2), training(shape=tied, bucket=1))["bytes"]["dp"], 2 * 2 * (4 * LAYER_WEIGHTS + H + 1000 * H))
        for stages in 2, 4:
            step = self.step(instant(stages), training(shape=tied, pp=stages, global_batch=1))
            self.assertEqual(step["bytes"]["pp"], 2 * (stages - 1) * ACTIVATION + 2 * 2 * 1000 * H)

    def test_the_placement_decides_what_crosses(self):
        for placement, crossing in ("tp-pp", "pp"), ("pp-tp", "tp"):
            run = self.run_of(domains(2, 2), training(tp=2, pp=2, placement=placement))
            step = run["training"][0]
            self.assertEqual(step["cross_domain"]["bytes"], step["bytes"][crossing])
            self.assertNear(step["cross_domain"]["time_share"], step["exposed_us"][crossing] / step["step_us"], 1e-9)
            self.assertEqual(any("TP crosses a domain" in warning for warning in run["warnings"]), crossing == "tp")


class Exposure(Training):
    # One layer's gradients between two replicas, at 100 Gb/s.
    BUCKET_US = 2 * LAYER_WEIGHTS * 8 / 100e3

    def exposed(self, dimension, size, entry):
        return self.step(domains(1, size, "100Gbps", "10ns"), entry)["exposed_us"][dimension]

    def test_tp_waits_for_four_all_reduces_a_layer(self):
        self.assertNear(self.exposed("tp", 4, training(tp=4)), 4 * 4 * 6 * (ACTIVATION / 4 * 8 / 100e3 + 0.01), 0.01)

    def test_only_the_last_bucket_is_exposed(self):
        for keys, buckets in ({"bucket": 1}, 1), ({"bucket": "3MB"}, 2), ({"bucket": 1, "overlap": False}, 4):
            self.assertNear(self.exposed("dp", 2, training(global_batch=4, **keys)), buckets * self.BUCKET_US, 0.01)

    def test_zero_exposes_the_first_gather_and_the_last_scatter(self):
        for keys, buckets in ({"bucket": 1}, 1), ({"bucket": "3MB"}, 1), ({"overlap": False}, 5):
            self.assertNear(self.exposed("dp", 2, training(5, zero=True, **keys)), buckets * self.BUCKET_US, 0.01)

    def test_a_slow_network_is_busy_from_the_first_bucket_on(self):
        step = self.step(domains(1, 2, "1Gbps", "10ns"), training(bucket=1))
        self.assertNear(step["step_us"], (4 + 2) * FORWARD_US + 4 * 100 * self.BUCKET_US, 0.001)

    def test_all_wait_for_the_busiest_experts(self):
        even, uneven = (self.step(instant(4), training(shape=EXPERTS, ep=4, imbalance=factor)) for factor in (1, 2.5))
        more_us = 1.5 * 4 * 3 * SEQUENCE * 2 * 16 * H * H / FLOPS * 1e6
        self.assertNear(uneven["step_us"] - even["step_us"], more_us, 0.001)
        self.assertNear(uneven["exposed_us"]["ep"], more_us, 0.001)
        self.assertNear(uneven["compute_us"], even["compute_us"], 1e-6)


class Stragglers(Training):
    def test_one_late_rank_delays_the_step_by_as_much(self):
        step = self.step(instant(8), training(stragglers={5: "3ms"}, iterations=2))
        self.assertNear(step["step_us"], 4 * 3 * FORWARD_US + 3000, 0.001)

    def test_jitter_costs_the_expected_maximum_of_its_draws(self):
        for ranks in 4, 32:
            step = self.step(instant(ranks), training(1, {"hidden": 8}, flops="1GFLOPS", jitter="10%", iterations=200))
            deviations = NormalDist().inv_cdf((ranks - 0.375) / (ranks + 0.25))  # Blom's approximation
            self.assertNear(step["step_us"] / step["compute_us"], 1 + 0.1 * deviations, 0.015)

    def test_skew_costs_the_expected_maximum_of_its_draws(self):
        step = self.step(instant(4), training(1, {"hidden": 8}, skew="1ms", iterations=400))
        self.assertNear(step["step_us"] - step["compute_us"], 1000 * 4 / 5, 0.04)

    def test_a_seed_repeats_its_run(self):
        entry = training(tp=2, pp=2, jitter="5%", skew="10us", iterations=2)
        first, again, other = (self.run_of(domains(4, 2), entry, "--seed", seed) for seed in (1, 1, 2))
        self.assertEqual(outcome(first), outcome(again))
        self.assertNotEqual(first["training"], other["training"])


class InTheSwitches(Training):
    GRADIENTS = (4 * LAYER_WEIGHTS + H) * 2

    def test_each_replica_sends_its_gradients_once(self):
        """Four TP ranks, so four groups share each leaf's reducer. At 10G a ring would take 14/8 as long."""
        fabric = clos(4, 8, 4, "10Gbps", reduction=True, gpus_per_domain=4, scale_up={"rate": "3600Gbps", "delay": "500ns"})
        step = self.step(fabric, training(tp=4, overlap=False, iterations=2, algorithms={"dp": "switch"}))
        self.assertEqual(step["bytes"]["dp"], 8 * self.GRADIENTS)
        self.assertBetween(step["exposed_us"]["dp"] / wire_us(self.GRADIENTS // 4, gbps=10), 1, 1.1)

    def test_each_rail_sums_its_share(self):
        entry = training(overlap=False, algorithms={"dp": "hierarchical-switch"})
        step = self.step(domains(8, 4, link="10Gbps", topology="rail-only", spines=0, reduction=True), entry)
        self.assertEqual(step["cross_domain"]["bytes"], 8 * self.GRADIENTS)
        self.assertBetween(step["exposed_us"]["dp"] / wire_us(self.GRADIENTS // 4, gbps=10), 1, 1.1)

    def test_all_groups_of_a_step_can_share_the_reducers(self):
        entry = training(shape=EXPERTS, tp=2, ep=2, pp=2, bucket=1, iterations=2, jitter="5%", algorithms={"tp": "switch", "dp": "switch"})
        one, two = (self.run_of(clos(4, 4, 2, reduction=True), entry, "--threads", threads) for threads in (1, 2))
        self.assertEqual(outcome(one), outcome(two))
        self.assertEqual(one["training"][0]["bytes"]["tp"], 16 * 2 * 2 * 2 * 3 * ACTIVATION)

    def test_what_switches_cannot_sum_is_refused(self):
        for reduction, zero, reason in (False, False, "set `fabric.reduction: true'"), (True, True, "with `zero'"):
            path = self.scenario(clos(2, 2, 2, reduction=reduction), training(zero=zero, algorithms={"dp": "switch"}))
            self.assertIn(reason, self.refusal("run", path))


class Shortcut(Training):
    def test_a_shrunk_step_is_within_3_percent_of_the_full_one(self):
        common = {"shape": {"hidden": 1024}, "sequence": 2048, "flops": "60TFLOPS", "peak_flops": "60TFLOPS",
                  "global_batch": 8, "bucket": 1}
        for keys in {"tp": 2, "pp": 2}, {"ep": 4, "tp": 2, "zero": True, "layers": 2, "global_batch": 32, "shape": {"hidden": 1024, **EXPERTS, "expert_ffn": 512}}:
            full, shrunk = (self.run_of(domains(4, 2, link="100Gbps"), training(**{**common, **keys}, shrink=shrink), nic={})
                            for shrink in (1, 4))
            self.assertEqual(shrunk["warnings"], [])
            self.assertNear(shrunk["messages"]["bytes"], full["messages"]["bytes"] / 4, 1e-4)
            full, shrunk = full["training"][0], shrunk["training"][0]
            self.assertGreater(sum(full["exposed_us"].values()), 0.05 * full["step_us"])
            for field in "step_us", "tokens_per_s", "mfu":
                self.assertNear(shrunk[field], full[field], 0.03)
            for dimension in DIMENSIONS:
                self.assertNear(shrunk["bytes"][dimension], full["bytes"][dimension], 1e-4)
                self.assertAlmostEqual(shrunk["exposed_us"][dimension], full["exposed_us"][dimension], delta=0.03 * full["step_us"])

    def test_a_shrunk_run_is_compared_by_its_full_time(self):
        path = self.scenario(instant(4), training(4, pp=4, global_batch=5, start="1ms", iterations=2))
        full = self.one("run", path)
        for shrink in 1, 8:
            run = self.ask("run", path, "--set", f"workload.0.shrink={shrink}", "--baseline", full.out)
            self.assertAlmostEqual(run["summary"][0]["versus_baseline"]["slower_by"], 0, delta=0.001)
            run = run["runs"][0]
            for time in run["completion_us"], run["ideal_us"], run["workloads"][0]["time_us"], run["workloads"][0]["ideal_us"]:
                self.assertNear(time, 2 * (5 + 3) * 3 * FORWARD_US, 0.001)

    def test_the_warning_says_what_too_much_shrinking_adds(self):
        full, shrunk = (self.run_of(domains(1, 8), training(tp=8, shrink=shrink)) for shrink in (1, 10))
        said = float(re.search(r"some (\d+)% too long", shrunk["warnings"][0])[1]) / 100
        self.assertNear(shrunk["training"][0]["step_us"] / full["training"][0]["step_us"] - 1, said, 0.1)


class Reports(Training):
    def picture(self, fabric, entry):
        run = self.one("run", self.scenario(fabric, entry))
        self.assertNotIn("picture", run["training"][0])
        page = (run.out / "report.html").read_text(encoding="utf-8")
        return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["runs"][0]["training"][0]["picture"]

    def test_the_timeline_has_the_order_of_1f1b(self):
        rows = self.picture(instant(6), training(3, pp=3, global_batch=8))["rows"]
        orders = [" ".join(f"{bar['kind'][0]}{bar['number']}" for bar in row["compute"] if bar["kind"] != "wait") for row in rows]
        self.assertEqual(orders, ["f1 f2 f3 b1 f4 b2 b3 b4", "f1 f2 b1 f3 b2 f4 b3 b4", "f1 b1 f2 b2 f3 b3 f4 b4"])
        self.assertNear(rows[0]["replicas"][0]["start_us"], 6 * 3 * FORWARD_US, 1e-4)

    def test_a_long_timeline_is_folded_and_loses_no_time(self):
        bars = self.picture(instant(2), training(2, pp=2, global_batch=3000))["rows"][0]["compute"]
        self.assertLess(len(bars), 600)
        self.assertNear(math.fsum(bar["spent_us"].get("compute", 0) for bar in bars), 3000 * 3 * FORWARD_US, 1e-6)

    def test_the_tables_show_the_step_and_the_dimensions_in_use(self):
        text = self.call("run", self.scenario(instant(4), training(pp=4, global_batch=9, peak_flops="100GFLOPS"))).stdout
        self.assertRegex(text, r"pp4 +78\.5 ms +14,67\d +75\.0%")
        self.assertRegex(text, r"compute +exposed PP +idle")

    def test_a_sweep_that_changes_the_batch_says_so(self):
        for keys, said in ({}, True), ({"global_batch": 4}, False):
            text = self.call("run", self.scenario(instant(4), training(**keys)), "--sweep", "workload.0.tp=1,4").stdout
            self.assertEqual("different batches" in text, said)

    def test_validate_names_the_work(self):
        self.assertIn("training steps", self.call("validate", self.scenario(instant(2), training())).stdout)

    def test_a_step_that_is_cut_short_has_no_time(self):
        self.assertIsNone(self.step(instant(2), training(), status=1, time_limit="1ms")["step_us"])

    def test_the_kept_scenario_repeats_the_run(self):
        run = self.one("run", ROOT / "configs/training-moe.yaml", "--set", "workload.0.shrink=64")
        self.assertEqual(self.ask("run", run.out / "scenario.yaml")["runs"][0]["training"], run["training"])


class Running(Training):
    def test_a_live_run_gives_the_same_figures(self):
        entry = training(tp=2, pp=2, jitter="5%", iterations=2, zero=True, flops="10TFLOPS")
        self.assertEqual(self.step(domains(4, 2), entry, "--live"), self.step(domains(4, 2), entry))

    @unittest.skipIf(SANITIZED, "a sanitizer keeps freed memory")
    def test_memory_does_not_grow_with_layers_or_micro_batches(self):
        small, large = (self.run_of(instant(4), training(size, {"hidden": 8}, tp=2, pp=2, global_batch=size))["cost"]
                        for size in (80, 240))
        self.assertLess(large["peak_rss_bytes"], small["peak_rss_bytes"] + 2e6)


class Refusals(Training):
    def test_what_cannot_be_run_is_refused_with_its_reason(self):
        for keys, reason in (
                ({"tp": 3}, "8 ranks are not a multiple of tp x cp x pp"), ({"tp": 2, "dp": 2}, "make 4 replicas"),
                ({"pp": 8}, "more than the model's layers"), ({"ep": 2}, "has no experts"),
                ({"tp": 8, "shape": {"heads": 4}}, "must divide the model's heads"),
                ({"cp": 8, "sequence": 100}, "must divide the sequence"), ({"global_batch": 12}, "must divide global_batch"),
                ({"ep": 4, "tp": 4, "shape": EXPERTS}, "ep (4) must divide dp (2)"),
                ({"ep": 8, "shape": {**EXPERTS, "experts": 4}}, "must divide the model's experts"),
                ({"imbalance": 2}, "cannot be more than ep"), ({"tp": 2, "placement": "dp-pp"}, "leaves out tp"),
                ({"placement": "tp-tp"}, "at most once"), ({"flops": 400}, "such as 400TFLOPS"),
                ({"peak_flops": "1GFLOPS"}, "more than peak_flops"), ({"jitter": "50%"}, "more than 20%"),
                ({"algorithms": {"tp": "rign"}}, "algorithms.tp"), ({"algorithms": {"dp": "tree"}}, "algorithms.dp"),
                ({"stragglers": {7: "1ms"}, "ranks": "0-3"}, "not one of this entry's ranks"), ({"model": "llama3-7b"}, "llama3-"),
                ({"shape": {"experts": 4}}, "active_experts is 0"), ({"global_batch": 1 << 24, "iterations": 1000}, "26 days")):
            with self.subTest(keys):
                self.assertIn(reason, self.refusal("run", self.scenario(instant(8), training(**keys))))


if __name__ == "__main__":
    main()
