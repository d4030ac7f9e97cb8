// Line charts and heat maps. An axis has a `title`, a `format`, `ticks`, and a `place` from 0 to 1.

const CHART = { width: 540, height: 250, left: 84, right: 26, top: 12, bottom: 40 };

function roundStep(least, binary) {
  if (binary) return 2 ** Math.ceil(Math.log2(least));
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

// From 0. It ends on a tick unless it is `tight`.
function linearAxis(title, format, most, { tight, whole } = {}) {
  const binary = format === formatBytes;
  const step = Math.max(roundStep((most || 1) / (tight ? 7 : 5), binary), whole || binary ? 1 : 0);
  const end = tight && most ? most : Math.ceil((most || 1) / step) * step;
  const ticks = Array.from({ length: Math.floor(end / step + 1e-9) + 1 }, (_, index) => index * step);
  return { title, format, ticks, place: (value) => value / end };
}

function logAxis(title, format, least, most) {
  const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
  return { title: `${title} (log scale)`, format, ticks, place: (value) => (Math.log10(value) - low) / (high - low) };
}

function categoryAxis(title, names) {
  const every = Math.ceil(names.length * Math.min(greatest(names.map((name) => name.length)) + 2, 18) / 64);
  const ticks = names.map((_, index) => index).filter((index) => index % every === 0);
  return { title, format: (index) => names[index], ticks, place: (index) => (index + 0.5) / names.length };
}

const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function axes(x, y, toX, toY) {
  const { width, height, left, right, top, bottom } = CHART;
  return [
    y.ticks.map((tick) => [
      svg("line", { class: "rule", x1: left, x2: width - right, y1: toY(tick), y2: toY(tick) }),
      svgText(left - 7, toY(tick) + 4, "end", y.format(tick)),
    ]),
    x.ticks.map((tick) => svgText(toX(tick), height - bottom + 16, "middle", clipped(x.format(tick), 16))),
    svgText((left + width - right) / 2, height - 4, "middle", x.title),
    svgText(0, 0, "middle", y.title, { transform: `translate(10 ${(top + height - bottom) / 2}) rotate(-90)` }),
  ];
}

// A point is [x, y], or [x, y, least, greatest] to show a range.
function plot({ points, colour, area, dots, steps }, toX, toY) {
  if (!points.length) return [];
  const onward = ([x, y]) => (steps ? `H${toX(x)}V${toY(y)}` : `L${toX(x)} ${toY(y)}`);
  const path = `M${toX(points[0][0])} ${toY(steps ? 0 : points[0][1])}${points.map(onward).join("")}`;
  return [
    area && svg("path", { d: `${path}V${toY(0)}H${toX(points[0][0])}Z`, style: `fill:${colour};opacity:.12` }),
    svg("path", { class: "line", d: path, style: `stroke:${colour}` }),
    dots && points.map(([x, y, least = y, most = y]) => [
      svg("path", { class: "line", d: `M${toX(x)} ${toY(least)}V${toY(most)}`, style: `stroke:${colour};opacity:.5` }),
      svg("circle", { cx: toX(x), cy: toY(y), r: 3.5, style: `fill:${colour}` }),
    ]),
  ];
}

// Each series' point that is nearest to the pointer.
function readout(series, x, y, toX, event) {
  const box = event.target.ownerSVGElement.getBoundingClientRect();
  const at = (event.clientX - box.left) / box.width * CHART.width;
  const nearer = (best, point) => (Math.abs(toX(point[0]) - at) < Math.abs(toX(best[0]) - at) ? point : best);
  const lines = series.filter(({ points }) => points.length).map(({ name, points }) => {
    const point = points.reduce(nearer);
    return `${name}: ${y.format(point[1])} at ${x.format(point[0])}`;
  });
  return [y.title, ...lines].join("\n");
}

// `marks` are events: {at, label, tip}.
function lineChart({ x, y, series, marks = [] }) {
  const { width, height, left, right, top, bottom } = CHART;
  const toX = (value) => left + x.place(value) * (width - left - right);
  const toY = (value) => height - bottom - y.place(value) * (height - top - bottom);
  const isCrowded = (i) => marks.slice(0, i).some(({ at }) => Math.abs(toX(at) - toX(marks[i].at)) < 10);
  return [
    drawing(width, height, `${y.title} by ${x.title}`, axes(x, y, toX, toY), series.map((one) => plot(one, toX, toY)),
      svg("rect", { x: left, y: top, width: width - left - right, height: height - top - bottom,
        fill: "transparent", tip: (event) => readout(series, x, y, toX, event) }),
      marks.map(({ at, label, tip }, i) => svg("g", { tip },
        svg("line", { class: "event", x1: toX(at), x2: toX(at), y1: top, y2: height - bottom }),
        svg("rect", { x: toX(at) - 4, y: 0, width: 8, height: height - bottom, fill: "transparent" }),
        svgText(toX(at), top - 2, "middle", isCrowded(i) ? "" : label, { style: "fill:var(--bad)" })))),
    legend(series),
  ];
}

// `cell(row, column)` gives {share, tip}, or nothing where there is no such thing.
function heatMap({ rows, columns, rowTitle, columnTitle, cell }) {
  const [left, top, width] = [92, 4, 440];
  const across = width / columns.length;
  const down = Math.min(300 / rows.length, 60);
  const bottom = top + down * rows.length;
  const gap = Math.min(across, down) > 9 ? 1.5 : 0;
  const first = (name) => clipped(name.split(" … ")[0], 11);
  const labelWidth = 7 * greatest(columns.map((name) => first(name).length)) + 8;
  const square = (row, column) => {
    const found = cell(row, column);
    return found && svg("rect", { class: "cell", x: left + column * across, y: top + row * down, width: across - gap,
      height: down - gap, rx: gap, style: `fill:${heatColour(found.share)}`, tip: found.tip });
  };
  return drawing(CHART.width, bottom + 40, `${rowTitle} by ${columnTitle}`,
    svg("g", gap ? {} : { "shape-rendering": "crispEdges" }, rows.map((_, row) => columns.map((__, column) => square(row, column)))),
    rows.map((name, row) => row % Math.ceil(18 / down) === 0 && svgText(left - 6, top + (row + 0.5) * down + 4, "end", first(name))),
    columns.map((name, column) =>
      column % Math.ceil(labelWidth / across) === 0 && svgText(left + (column + 0.5) * across, bottom + 15, "middle", first(name))),
    svgText(left + width / 2, bottom + 35, "middle", columnTitle),
    svgText(0, 0, "middle", rowTitle, { transform: `translate(10 ${Math.max(bottom / 2, 30)}) rotate(-90)` }));
}
