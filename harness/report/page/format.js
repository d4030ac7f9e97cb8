// Quantities as people read them, and the names and colours of things.
"use strict";

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step - 0.5 && unit + 1 < units.length; unit++) value /= step;
  return `${value >= 1000 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}

const formatTime = (us) => (us ? scaled(us * 1000, 1000, ["ns", "µs", "ms", "s"]) : "0");
const formatRate = (gbps) => (gbps ? scaled(gbps * 1e6, 1000, ["kb/s", "Mb/s", "Gb/s", "Tb/s", "Pb/s"]) : "0");
const formatBytes = (bytes) => (bytes ? scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : "0");
const formatCount = (count) => Math.ceil(count).toLocaleString("en-US");
const formatShare = (share) => `${Number((share * 100).toPrecision(3))}%`;
const formatRatio = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : "–");
const counted = (count, noun, ending = "s") => `${formatCount(count)} ${noun}${count === 1 ? "" : ending}`;

const settingText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const settingsText = (settings) =>
  Object.entries(settings).map(([key, value]) => `${key}=${settingText(value)}`).join(", ");
const labelOf = ({ policy, settings }) => [policy, settingsText(settings)].filter(Boolean).join(", ");
const statusText = (status) => ({ time_limit: "reached its time limit", interrupted: "was interrupted" })[status] ?? status;
const tierName = (tier) => ["hosts", "leaves", "spines", "cores"][tier] ?? `tier ${tier}`;

const SERIES_COLOURS = 9;
const HEAT_STEPS = 4;

const seriesColour = (index) => `var(--series-${index % SERIES_COLOURS})`;

// The style sheet mixes it, so a drawing follows the theme without being drawn again.
function heatColour(share) {
  const place = Math.min(Math.max(share, 0), 1) * HEAT_STEPS;
  const step = Math.min(Math.floor(place), HEAT_STEPS - 1);
  return `color-mix(in oklab, var(--heat-${step}), var(--heat-${step + 1}) ${Math.round((place - step) * 100)}%)`;
}

const distinct = (values) => [...new Set(values)];
const greatest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}
