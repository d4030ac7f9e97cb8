// The combinations side by side, and a chart for each swept key.

// A bar for the mean, a dot for each seed, and a dashed line at the ideal.
function spreadDrawing(combination, longest) {
  if (!combination.completion_us) return "";
  const { mean, min, max } = combination.completion_us;
  const toX = (time) => time / (longest || 1) * 274;
  const ideal = combination.ideal_us;
  const tip = [labelOf(combination), `mean ${formatTime(mean)}`, `from ${formatTime(min)} to ${formatTime(max)}`,
    ideal && `ideal ${formatTime(ideal)}`].filter(Boolean).join("\n");
  return drawing(280, 24, tip, svg("g", { tip },
    svg("rect", { y: 4, width: toX(mean), height: 16, rx: 3, style: `fill:${combination.colour};opacity:.4` }),
    distinct([min, max, ...combination.times_us]).map((time) =>
      svg("circle", { cx: toX(time), cy: 12, r: 3.5, style: `fill:${combination.colour};stroke:var(--card)` })),
    ideal && svg("line", { class: "marker", x1: toX(ideal), x2: toX(ideal), y1: 0, y2: 24 })));
}

const verdictCell = ({ verdict: { text, colour } }) =>
  html("span", colour ? { class: { green: "good", red: "bad" }[colour] } : {}, text);

function baselineCell({ versus_baseline: versus }) {
  if (!versus) return "–";
  return html("span", versus.regressed ? { class: "bad" } : {}, `${versus.slower_by < 0 ? "" : "+"}${formatShare(versus.slower_by)}`);
}

function comparisonCard(combinations, verdictHeading) {
  const longest = greatest(combinations.map((one) => one.completion_us?.max ?? 0));
  const any = (test) => combinations.some(test);
  const timeOf = (figure) => (figure ? formatTime(figure.mean) : "–");
  const columns = [
    ["policy", (one) => [swatch(one.colour), one.policy]],
    ...Object.keys(combinations[0].settings).map((key) => [key, (one) => settingText(one.settings[key])]),
    longest > 0 && [`from 0 to ${formatTime(longest)}`, (one) => spreadDrawing(one, longest)],
    ["time", (one) => html("b", {}, timeOf(one.completion_us))],
    any((one) => one.network_us) && ["network", (one) => timeOf(one.network_us)],
    [verdictHeading, verdictCell],
    ["vs ideal", (one) => formatRatio(one.over_ideal)],
    any((one) => one.versus_baseline) && ["vs baseline", baselineCell],
    any((one) => one.message_p99_us) && ["p99 message", (one) => timeOf(one.message_p99_us)],
    any((one) => one.means["uplinks.count"]) && ["imbalance", (one) => formatRatio(one.means["uplinks.imbalance"])],
    any((one) => one.means["locality.bytes"]) && ["domain / leaf / spines",
      (one) => ["in_domain", "under_leaf", "across_spines"].map((part) => formatShare(one.means[`locality.${part}`])).join(" / ")],
    ["peak queue", (one) => formatBytes(one.means.peak_queue_bytes)],
    ...[["pauses", "pause_frames"], ["drops", "packets.dropped"], ["reordered", "packets.reordered"], ["sent again", "packets.retransmitted"]]
      .map(([heading, field]) => any((one) => one.means[field]) && [heading, (one) => formatCount(one.means[field])]),
  ];
  return card({ title: "Time to complete", wide: true,
    caption: "A bar is the mean, a dot is one seed, and the dashed line is the ideal, which no policy can beat." },
  table(columns.filter(Boolean), combinations));
}

// A line for each policy and each choice of the other swept keys.
function sweepCard(combinations, key, { name: quantity, format, rangeOf }) {
  const values = distinct(combinations.map((one) => settingText(one.settings[key])));
  const rest = ({ policy, settings: { [key]: _, ...others } }) => labelOf({ policy, settings: others });
  const lines = [...groupBy(combinations, rest)];
  const byPolicy = Object.keys(combinations[0].settings).length === 1;
  const series = lines.slice(0, SERIES_COLOURS).map(([name, members], index) => ({
    name,
    colour: byPolicy ? members[0].colour : seriesColour(index),
    dots: true,
    points: members.filter((one) => one.completed === one.seeds).filter(rangeOf).map((one) => {
      const { mean, min = mean, max = mean } = rangeOf(one);
      return [values.indexOf(settingText(one.settings[key])), mean, min, max];
    }),
  }));
  const longest = greatest(series.flatMap(({ points }) => points.map((point) => point[3])));
  const more = lines.length > series.length ? ` These are the first ${series.length} of ${lines.length} lines.` : "";
  return card({ title: `Sweep of ${key}: ${quantity}`, caption: `Means over seeds. What did not complete is left out.${more}` },
    lineChart({ x: categoryAxis(key, values), y: linearAxis(quantity, format, longest), series }));
}

const SWEPT_FIGURES = [
  { name: "time to complete", format: formatTime, rangeOf: (one) => one.completion_us },
  { name: "peak queue", format: formatBytes, rangeOf: (one) => ({ mean: one.means.peak_queue_bytes }) },
];

function comparisonSection({ combinations, verdict_heading: verdictHeading }) {
  return html("section", { id: "comparison", class: "grid" }, comparisonCard(combinations, verdictHeading),
    Object.keys(combinations[0].settings).map((key) => SWEPT_FIGURES.map((figure) => sweepCard(combinations, key, figure))));
}
