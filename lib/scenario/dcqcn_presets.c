#include "scenario/dcqcn_presets.h"

#define MBPS UINT64_C(1000000)
#define PAPER_RATE_BPS (40000 * MBPS)

const char *const dcqcn_preset_names[] = {"default", "paper", NULL};

/*
 * Zhu et al., SIGCOMM 2015, for 40G. The paper gives no hyper step and no least rate: those two
 * are ours, at ten additive steps and at a quarter of one.
 */
static const struct dcqcn_spec paper = {
    .gain = 1.0 / 256,
    .initial_alpha = 1,
    .alpha_timer_ps = 55 * PS_PER_US,
    .rate_timer_ps = 55 * PS_PER_US,
    .byte_counter = 10000000,
    .cnp_interval_ps = 50 * PS_PER_US,
    .cut_interval_ps = 0,
    .fast_recovery_rounds = 5,
    .additive_step_bps = 40 * MBPS,
    .hyper_step_bps = 400 * MBPS,
    .min_rate_bps = 10 * MBPS,
    .clamp_target = true,
};

static uint64_t scaled(uint64_t paper_bps, uint64_t rate_bps)
{
    uint64_t bps = (uint64_t)((__uint128_t)paper_bps * rate_bps / PAPER_RATE_BPS);

    return bps > RATE_MIN_BPS ? bps : RATE_MIN_BPS;
}

static void suit_rate(struct dcqcn_spec *dcqcn, uint64_t rate_bps)
{
    dcqcn->additive_step_bps = scaled(paper.additive_step_bps, rate_bps);
    dcqcn->hyper_step_bps = scaled(paper.hyper_step_bps, rate_bps);
    dcqcn->min_rate_bps = scaled(paper.min_rate_bps, rate_bps);
}

void dcqcn_preset_apply(struct dcqcn_spec *dcqcn, uint64_t rate_bps)
{
    char *preset = dcqcn->preset;

    *dcqcn = paper;
    dcqcn->preset = preset;
    if (strcmp(preset, "default") == 0)
        suit_rate(dcqcn, rate_bps);
}
