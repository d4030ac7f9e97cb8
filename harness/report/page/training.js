// A training job: what its step achieves, where the time goes, and the step's timeline.

const STEP_CHART = { width: 1120, left: 64, right: 24, top: 4, bottom: 42, compute: 26, replicas: 7, gap: 9 };
const DIMENSION_COLOURS = { tp: 1, cp: 7, ep: 4, dp: 3, pp: 5 };
const COMPUTE_COLOURS = { forward: 0, backward: 2, many: 8 };

const activityName = (activity) => (activity === "compute" ? activity : activity.toUpperCase());

function barTip(row, { kind, number, start_us: start, time_us: time, spent_us: spent }) {
  const title = {
    forward: `Forward, micro-batch ${number}`, backward: `Backward, micro-batch ${number}`, wait: "Waiting",
    reduce: `Reducing bucket ${number}`, gather: `Gathering bucket ${number}`, many: "The middle of the step, averaged",
  }[kind];
  return [title, `stage ${row.stage}, host${row.host}`, `${formatTime(time)} from ${formatTime(start)}`,
    ...Object.entries(spent).map(([activity, us]) => `${activityName(activity)}: ${formatTime(us)}`)].join("\n");
}

// Activities alternate too fast to draw in order, so they share the bar's height. A wait is drawn from when its data is on the way.
function stepBar(row, bar, toX, bottom, height) {
  const busy = Object.values(bar.spent_us).reduce((sum, us) => sum + us, 0);
  const time = bar.kind === "wait" ? busy : bar.time_us;
  const end = bar.start_us + bar.time_us;
  const [x, width] = [toX(end - time), toX(end) - toX(end - time)];
  let y = bottom;
  const layers = Object.entries(bar.spent_us).map(([activity, us]) => {
    y -= height * us / time;
    return svg("rect", { x, y, width: width > 2 ? width - 0.6 : width, height: height * us / time,
      style: `fill:${seriesColour(DIMENSION_COLOURS[activity] ?? COMPUTE_COLOURS[bar.kind])}` });
  });
  return svg("g", { class: "pass", tip: () => barTip(row, bar) }, layers,
    bar.kind in COMPUTE_COLOURS && width > 20 && svgText(x + width / 2, bottom - height + 13, "middle", bar.kind === "many" ? "…" : `${bar.number}`));
}

function stepChart({ time_us: time, rows }) {
  const { width, left, right, top, bottom, compute, replicas, gap } = STEP_CHART;
  const axis = linearAxis("time in the step", formatTime, time, { tight: true });
  const toX = (us) => left + axis.place(us) * (width - left - right);
  const pitch = compute + gap + (rows[0].replicas.length ? replicas + 2 : 0);
  const floor = top + rows.length * pitch;
  return drawing(width, floor + bottom, "The timeline of a training step",
    axis.ticks.map((tick) => [svg("line", { class: "rule", x1: toX(tick), x2: toX(tick), y1: top, y2: floor }),
      svgText(toX(tick), floor + 14, "middle", formatTime(tick))]),
    svgText((left + width - right) / 2, floor + 34, "middle", axis.title),
    rows.map((row, index) => {
      const base = top + index * pitch + compute;
      return [svgText(left - 8, base - compute / 2 + 4, "end", `stage ${row.stage}`),
        row.compute.map((bar) => stepBar(row, bar, toX, base, compute)),
        row.replicas.map((bar) => stepBar(row, bar, toX, base + 2 + replicas, replicas))];
    }));
}

function trainingCards(job) {
  if (!job.picture) return [];
  const used = Object.keys(DIMENSION_COLOURS).filter((dimension) => job.bytes[dimension] > 0);
  const layout = Object.entries(job.sizes).filter(([, size]) => size > 1).map(([dimension, size]) => `${activityName(dimension)} ${size}`);
  const facts = [job.model, `${Number((job.parameters / 1e9).toPrecision(3))} billion parameters`, counted(job.ranks, "GPU"), ...layout,
    counted(job.micro_batches, "micro-batch", "es"), job.shrink > 1 && `run ${job.shrink} times smaller, and scaled back`];
  const parts = [["compute", job.compute_us], ...used.map((dimension) => [`exposed ${activityName(dimension)}`, job.exposed_us[dimension], job.bytes[dimension]]),
    ["idle: the pipeline's bubble, and waiting for the last rank", job.idle_us]];
  const colours = [["forward", COMPUTE_COLOURS.forward], ["backward", COMPUTE_COLOURS.backward],
    ...used.map((dimension) => [activityName(dimension), DIMENSION_COLOURS[dimension]])];
  return [
    card({ title: `A step of ${job.name}`, caption: facts.filter(Boolean).join(" · "), wide: true },
      html("div", { class: "tiles" }, tile("Step", formatTime(job.step_us)), tile("Tokens a second", formatCount(job.tokens_per_s)),
        job.mfu === null ? tile("MFU (needs peak_flops)", "–") : tile("MFU", formatShare(job.mfu)),
        tile("Time across domains", formatShare(job.cross_domain.time_share)),
        tile("Bytes across domains", formatShare(job.cross_domain.byte_share))),
      table([["mean over the GPUs", ([name]) => name], ["time", ([, us]) => formatTime(us)],
        ["of the step", ([, us]) => formatShare(us / job.step_us)], ["sent by all", ([, , bytes]) => (bytes ? formatBytes(bytes) : "–")]], parts)),
    card({ title: "The step's timeline", wide: true,
      caption: "The first step, on each stage's first GPU. A pass's height is shared as its time was; the thin row is DP's traffic, beside the compute." },
    stepChart(job.picture), legend(colours.map(([name, colour]) => ({ name, colour: seriesColour(colour) })))),
  ];
}
