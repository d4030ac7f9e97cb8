// The first thing on the page: what won, by how much, and how sure that is.

const meanTime = (combination) => combination.completion_us?.mean;
const isRanked = (combination) => combination.completed === combination.seeds && meanTime(combination) > 0;
const byTime = (combinations) => combinations.filter(isRanked).sort((a, b) => meanTime(a) - meanTime(b));
const isWinner = (combination) => combination.versus_fastest?.verdict === "fastest";

function loneVerdict(only) {
  const ideal = only.over_ideal ? `, ${formatRatio(only.over_ideal)} the ideal` : "";
  return {
    headline: `${labelOf(only)} took ${formatTime(meanTime(only))}${ideal}`,
    detail: only.seeds > 1
      ? `That is the mean of ${only.seeds} seeds, from ${formatTime(only.completion_us.min)} to ${formatTime(only.completion_us.max)}.`
      : "",
  };
}

function raceVerdict([best, second, ...rest]) {
  const { verdict, slower_by: slowerBy, p_value: p } = second.versus_fastest;
  const name = (one) => (one.policy === second.policy && one.policy === best.policy ? settingsText(one.settings) : one.policy);
  const last = rest.at(-1);
  const slowest = last && meanTime(last) > meanTime(second)
    ? ` The slowest, ${name(last)}, takes ${formatRatio(meanTime(last) / meanTime(best))} as long.` : "";
  const times = `${formatTime(meanTime(best))} against ${formatTime(meanTime(second))}`;
  const margin = `${name(second)} takes ${formatShare(slowerBy)} longer`;
  const [headline, detail] = {
    tie: [`${name(best)} and ${name(second)} tie`, `Both take ${formatTime(meanTime(best))}.`],
    noise: [`${name(best)} and ${name(second)} are too close to call`,
      `${times}, which is within the noise of ${best.seeds} seeds (p = ${p?.toPrecision(2)}).`],
    untested: [`${name(best)} is fastest on one seed: ${margin}`, `${times}.`],
    significant: [`${name(best)} is fastest: ${margin}`,
      `${times}, as means of ${best.seeds} seeds. A paired t-test gives ${p < 0.001 ? "p < 0.001" : `p = ${p?.toPrecision(2)}`}.`],
  }[verdict];
  return { headline, detail: detail + slowest };
}

// Several policies under a sweep: there is a race for each setting.
function sweepVerdict(combinations, best) {
  const settings = distinct(combinations.map((one) => settingsText(one.settings))).length;
  const wins = [...groupBy(combinations.filter(isWinner), (one) => one.policy)].sort((a, b) => b[1].length - a[1].length);
  const lead = wins.map(([policy, won]) => `${policy} has the least mean time at ${won.length} of ${settings} settings`).join("; ");
  return {
    headline: `The least time is ${formatTime(meanTime(best))}, with ${labelOf(best)}`,
    detail: wins.length ? `${lead}. The table says which differences are noise.` : "",
  };
}

function verdictOn(combinations) {
  const ranked = byTime(combinations);
  const several = (keyOf) => distinct(combinations.map(keyOf)).length > 1;
  if (!ranked.length) {
    const [first] = combinations;
    if (first.completed === first.seeds) return { headline: "The run completed in no time", detail: "" };
    return { headline: combinations.length > 1 ? "No combination completed every run" : "The work did not complete", detail: "" };
  }
  if (ranked.length === 1) return loneVerdict(ranked[0]);
  if (several((one) => one.policy) && several((one) => settingsText(one.settings))) return sweepVerdict(combinations, ranked[0]);
  return raceVerdict(ranked);
}

function failuresText(combinations) {
  const failed = combinations.filter((one) => one.completed < one.seeds);
  const named = failed.slice(0, 3).map((one) => `${labelOf(one)} ${statusText(one.status)}`).join("; ");
  return failed.length ? `${named}${failed.length > 3 ? `; ${failed.length - 3} more did not complete` : ""}.` : "";
}

function warningList(warnings) {
  const FOLDED_ABOVE = 8;
  const list = html("details", { class: "warnings" }, html("summary", {}, counted(warnings.length, "warning")),
    html("ul", {}, warnings.map((warning) => html("li", {}, warning))));
  list.open = warnings.length <= FOLDED_ABOVE;
  return warnings.length > 0 && list;
}

function verdictSection({ combinations, notes, warnings }) {
  const { headline, detail } = verdictOn(combinations);
  return html("section", { id: "verdict" }, html("h1", {}, headline),
    html("p", { class: "lead" }, detail, " ", html("span", { class: "bad" }, failuresText(combinations))),
    warningList(warnings), notes.map((note) => html("p", { class: "note" }, note)));
}
