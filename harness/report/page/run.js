// One run in detail: why it took its time, what its events did, and its drawings.

const TIMELINE = { time: 0, goodput: 1, queued: 2, deepest: 3, pausedPorts: 4, pauseFrames: 5, dropped: 6 };

function runTiles(run) {
  return html("div", { class: "tiles" },
    run.status === "completed" ? tile("Time", formatTime(run.completion_us))
      : tile("Status", html("span", { class: "bad" }, run.status)),
    typeof run.network_us === "number" && tile("Network", formatTime(run.network_us)),
    tile("Ideal", run.ideal_us ? formatTime(run.ideal_us) : "–"),
    run.messages.count ? tile("Messages done", formatCount(run.messages.completed)) : tile("Packets delivered", formatCount(run.packets.delivered)),
    tile("Peak queue", formatBytes(run.peak_queue_bytes)),
    run.paused_us && !run.pause_frames ? tile("Ports without credit", formatTime(run.paused_us)) : tile("Pause frames", formatCount(run.pause_frames)),
    tile("Drops", formatCount(run.packets.dropped)));
}

function findingsCard({ findings, warnings, status }) {
  const typeset = (text) => text.replaceAll(" -> ", "\u00a0→\u00a0").replace(/(\d) us\b/g, "$1\u00a0µs");
  const slow = findings.at(-1)?.kind === "near_ideal" ? "It was not slow" : "Why it was slow";
  return findings.length + warnings.length > 0 && card({ title: status === "completed" ? slow : "Why it did not complete", wide: true },
    html("ul", { class: "findings" }, findings.map(({ text }) => html("li", {}, typeset(text)))),
    warnings.map((warning) => html("p", { class: "note" }, typeset(warning))));
}

function recoveryText({ happened, throughput }) {
  if (!happened) return "the run ended first";
  if (!throughput.dipped) return "no dip";
  return throughput.recovered_us === null ? "not back" : `back after ${formatTime(throughput.recovered_us)}`;
}

function eventsCard(events) {
  const spread = (reach) => (reach?.switches || reach?.hosts
    ? `${counted(reach.switches, "switch", "es")}, ${counted(reach.hosts, "host")}, ${counted(reach.hops, "hop")}` : "–");
  return events.length > 0 && card({ title: "Events", wide: true, caption: "An event's figures run from its start to the next one's." }, table([
    ["event", (event) => `${events.indexOf(event) + 1}. ${event.what}`],
    ["at", (event) => formatTime(event.at_us)],
    ["packets lost", (event) => (event.happened ? formatCount(event.packets_lost) : "–")],
    ["converged in", (event) => (event.converge_us === null ? "–" : formatTime(event.converge_us))],
    ["bandwidth left", (event) => formatShare(event.bandwidth_left)],
    ["pauses reached", (event) => spread(event.pause_spread)],
    ["throughput", recoveryText],
  ], events));
}

function timelineCards({ picture: { timeline }, events, packets, pause_frames: pauses }) {
  if (!timeline.length) return [];
  const end = timeline.at(-1)[TIMELINE.time];
  const marks = events.map(({ at_us: at, what }, index) => ({ at, label: `${index + 1}`, tip: `${what}\nat ${formatTime(at)}` }))
    .filter(({ at }) => at <= end);
  const chart = (title, caption, quantity, format, ...lines) => {
    const series = lines.map(([name, column], index) =>
      ({ name, colour: seriesColour(index), area: true, points: timeline.map((row) => [row[TIMELINE.time], row[column]]) }));
    const most = greatest(series.flatMap(({ points }) => points.map(([, value]) => value)));
    return card({ title, caption }, lineChart({ series, marks, x: linearAxis("fabric time", formatTime, end, { tight: true }),
      y: linearAxis(quantity, format, most, { whole: format === formatCount }) }));
  };
  return [
    chart("Throughput", "What all hosts received over Ethernet for the first time.", "goodput", formatRate, ["all hosts", TIMELINE.goodput]),
    chart("Queue depth", "The fullest switch port at each sample.", "queued", formatBytes, ["deepest port", TIMELINE.deepest]),
    chart("Buffer in use", "All queues of all switches together.", "queued", formatBytes, ["all ports", TIMELINE.queued]),
    chart("Pauses", pauses ? "Pause frames since the sample before, and ports held by PFC at each." : "Nothing was paused.",
      "count", formatCount, ["pause frames", TIMELINE.pauseFrames], ["paused ports", TIMELINE.pausedPorts]),
    packets.dropped > 0 && chart("Drops", "Packets dropped since the sample before.", "packets", formatCount, ["dropped", TIMELINE.dropped]),
  ];
}

// Beside the other policies' runs with the same settings and seed.
function messageTimesCard(run, runs) {
  const settings = settingsText(run.combination.settings);
  const series = runs
    .filter((other) => other.seed === run.seed && settingsText(other.combination.settings) === settings && other.picture.quantiles.length)
    .map(({ combination, picture }) => ({ name: combination.policy, colour: combination.colour, points: picture.quantiles, steps: true }));
  const times = series.flatMap(({ points }) => points.map(([time]) => time));
  const [least, most] = [Math.min(...times), greatest(times)];
  return run.picture.quantiles.length > 0 && card({ title: "Message times", caption: "The share of messages that took at most so long, on this seed." },
    lineChart({ series, y: linearAxis("messages", formatShare, 1),
      x: least > 0 && most > 50 * least ? logAxis("message time", formatTime, least, most) : linearAxis("message time", formatTime, most) }));
}

function matrixCard({ matrix: { side, hosts_per_group: size, bytes }, fabric: { hosts } }) {
  const most = greatest(bytes);
  const names = Array.from({ length: side }, (_, group) =>
    distinct([group * size, Math.min((group + 1) * size, hosts) - 1]).map((host) => `host${host}`).join(" … "));
  const cell = (row, column) => ({
    share: bytes[row * side + column] / most,
    tip: () => `${names[row]} → ${names[column]}\n${formatBytes(bytes[row * side + column])}`,
  });
  return most > 0 && card({ title: "Traffic matrix", caption: `Who sent to whom${size > 1 ? `, in groups of ${size} hosts` : ""}.` },
    heatMap({ rows: names, columns: names, rowTitle: "sender", columnTitle: "receiver", cell }), heatLegend("0", formatBytes(most), ""));
}

function runDetails(run, runs) {
  const fabric = readFabric(run.picture.fabric);
  return [
    runTiles(run),
    html("div", { class: "grid" }, (run.training ?? []).map(trainingCards), findingsCard(run), eventsCard(run.events), fabricCard(fabric), tierHeatCards(fabric),
      timelineCards(run), messageTimesCard(run, runs), matrixCard(run.picture)),
  ];
}

// It opens on the run that most needs explaining, or the one that the address names, as in #run=3.
function runSection(runs, total) {
  const place = html("div");
  const show = (index) => place.replaceChildren(...runDetails(runs[index], runs));
  const badness = (run) => (run.status === "completed" ? run.completion_us : Infinity);
  const worst = runs.reduce((found, run) => (badness(run) > badness(found) ? run : found));
  const first = runs.indexOf(runs.find(({ number }) => location.hash === `#run=${number}`) ?? worst);
  const names = runs.map((run) => `Run ${run.number}: ${labelOf(run.combination)}, seed ${run.seed} · ${
    run.status === "completed" ? formatTime(run.completion_us) : run.status}`);
  show(first);
  return html("section", { id: "run" },
    html("div", { class: "bar" }, html("h2", {}, "Inside a run"),
      runs.length < total && html("span", { class: "muted" }, `${runs.length} of ${total} runs fit in this page; the folder has them all.`),
      chooser("Run", names, first, show)),
    place);
}
