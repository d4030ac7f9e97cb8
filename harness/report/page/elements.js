// Building the page. A string only ever becomes a text node, so no name can turn into markup.

const tips = new WeakMap();

// `tip` is a tooltip's text, or a function from the pointer's event to one.
function fill(element, { tip, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (tip) tips.set(element, tip);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const drawing = (width, height, label, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);
const svgText = (x, y, anchor, text, more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);
const swatch = (colour) => html("span", { class: "swatch", style: `background:${colour}` });

function card({ title, caption, wide }, ...children) {
  return html("div", { class: wide ? "card wide" : "card" },
    html("h3", {}, title), caption && html("p", { class: "caption" }, caption), children);
}

const tile = (name, value) => html("div", { class: "tile" }, html("span", { class: "muted" }, name), html("b", {}, value));

const legend = (series) =>
  html("div", { class: "legend" }, series.map(({ name, colour }) => html("span", {}, swatch(colour), name)));

const heatLegend = (low, high, meaning) =>
  html("div", { class: "legend muted" }, html("span", {}, low), html("span", { class: "ramp" }),
    html("span", {}, high), html("span", {}, meaning));

// `columns` are pairs of a heading and a function from a row to its cell.
function table(columns, rows) {
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading]) => html("th", {}, heading)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, columns.map(([, cell]) => html("td", {}, cell(row))))))));
}

function chooser(label, names, chosen, choose) {
  const select = html("select", { "aria-label": label }, names.map((name) => html("option", {}, name)));
  select.selectedIndex = chosen;
  select.addEventListener("change", () => choose(select.selectedIndex));
  return select;
}

function showTooltip(event) {
  const box = document.getElementById("tooltip");
  let target = event.target;
  while (target && !tips.has(target)) target = target.parentNode;
  box.hidden = !target;
  if (!target) return;

  const tip = tips.get(target);
  const beside = (at, size, room) => `${Math.max(0, at + size + 24 < room ? at + 14 : at - size - 14)}px`;
  box.textContent = typeof tip === "function" ? tip(event) : tip;
  box.style.left = "0";
  box.style.left = beside(event.clientX, box.offsetWidth, innerWidth);
  box.style.top = beside(event.clientY, box.offsetHeight, innerHeight);
}
