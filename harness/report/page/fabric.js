// The fabric in tiers with its links coloured, and the links between two tiers as heat maps.

const FABRIC = { width: 1110, left: 62, margin: 22 };

function readFabric({ nodes: nodeRows, links: linkRows }) {
  const nodes = nodeRows.map(([name, tier, members], id) => ({ id, name, tier, members }));
  const links = linkRows.map(([from, to, members, load, meanLoad, peakBytes, paused]) =>
    ({ from: nodes[from], to: nodes[to], members, load: load / 1000, meanLoad: meanLoad / 1000, peakBytes, paused: paused / 1000 }));
  const tiers = [...groupBy(nodes, (node) => node.tier)].sort((a, b) => b[0] - a[0]).map(([, members]) => members);
  const byEnds = new Map(links.map((link) => [`${link.from.id} ${link.to.id}`, link]));
  return { nodes, links, tiers, between: (from, to) => byEnds.get(`${from.id} ${to.id}`) };
}

function linkText(link) {
  const load = link.members > 1
    ? `${link.members} links: the busiest ${formatShare(link.load)} loaded, the mean ${formatShare(link.meanLoad)}`
    : `${formatShare(link.load)} loaded`;
  return `${link.from.name} → ${link.to.name}\n${load}\npeak queue ${formatBytes(link.peakBytes)}, paused ${formatShare(link.paused)} of the run`;
}

// Gives each node its place and size, and returns the height that they need.
function layOut({ tiers, links }) {
  const pitch = Math.min(Math.max(380 / (tiers.length - 1), 60), links.length > 600 ? 190 : 130);
  const sideways = links.some(({ from, to }) => from.tier === to.tier && from.tier === tiers[0][0].tier);
  const top = FABRIC.margin + (sideways ? 70 : 0);
  tiers.forEach((tier, row) => {
    const room = (FABRIC.width - FABRIC.left) / tier.length;
    const needed = greatest(tier.map(({ name }) => name.length)) * 6.8 + 10;
    const named = needed < room - 2;
    tier.forEach((node, index) => Object.assign(node, {
      x: FABRIC.left + (index + 0.5) * room,
      y: top + row * pitch - (node.tier === 0 ? Math.max(pitch - 80, 0) : 0),
      width: named ? needed : Math.min(room * 0.7, 22),
      height: named ? 22 : 12,
      named,
    }));
  });
  return tiers.at(-1)[0].y + FABRIC.margin + 8;
}

function cablePath({ from, to }) {
  if (from.tier === to.tier) {
    const rise = 30 + 130 * Math.abs(to.x - from.x) / FABRIC.width;
    return `M${from.x} ${from.y}Q${(from.x + to.x) / 2} ${from.y - rise} ${to.x} ${to.y}`;
  }
  const downward = Math.sign(to.y - from.y);
  return `M${from.x} ${from.y + downward * from.height / 2}L${to.x} ${to.y - downward * to.height / 2}`;
}

// A cable shows the worse of its two directions. The worst are drawn last, and so on top.
function cables(fabric, shareOf) {
  const pairs = fabric.links.filter(({ from, to }) => from.id < to.id)
    .map((link) => ({ link, back: fabric.between(link.to, link.from) }))
    .map((pair) => ({ ...pair, share: Math.max(shareOf(pair.link), shareOf(pair.back)) }));
  const weight = Math.min(Math.max(22 / Math.sqrt(pairs.length), 0.35), 1.8);
  const faintest = pairs.length > 400 ? 0.3 : 0.9;
  const worst = greatest(pairs.map(({ share }) => share)) || 1;
  return pairs.sort((a, b) => a.share - b.share).map(({ link, back, share }) => svg("path", {
    class: "link",
    d: cablePath(link),
    "stroke-width": (link.to.tier && link.from.tier ? weight : Math.max(weight, link.members > 1 ? 5 : 1.2)) * (1 + 1.2 * (share / worst) ** 3),
    opacity: link.to.tier && link.from.tier ? faintest + (1 - faintest) * (share / worst) ** 3 : 1,
    style: `stroke:${heatColour(share)}`,
    tip: () => `${linkText(link)}\n\n${linkText(back)}`,
  }));
}

function nodeDrawing({ x, y, width, height, name, named, members, tier }) {
  return [
    svg("rect", { class: "node", x: x - width / 2, y: y - height / 2, width, height, rx: tier ? 4 : height / 2,
      tip: members > 1 ? `${name}\n${members} ${tierName(tier)}, drawn as one` : name }),
    named && svgText(x, y + 4, "middle", name, { class: "name" }),
  ];
}

function fabricDrawing(fabric, shareOf) {
  const height = layOut(fabric);
  const size = (tier) => formatCount(tier.reduce((sum, { members }) => sum + members, 0));
  const name = ({ tier }) => (tier === 1 && fabric.tiers.length === 2 ? "switches" : tierName(tier));
  return drawing(FABRIC.width, height, "The fabric", cables(fabric, shareOf), fabric.nodes.map(nodeDrawing),
    fabric.tiers.map((tier) => [
      svgText(0, tier[0].y - 2, "start", size(tier), { class: "name" }),
      svgText(0, tier[0].y + 12, "start", name(tier[0])),
    ]));
}

function fabricCard(fabric) {
  const deepest = greatest(fabric.links.map(({ peakBytes }) => peakBytes)) || 1;
  const views = [
    ["Load", ({ load }) => load, "100%", "of the run spent sending, at the link's full rate"],
    ["Peak queue", ({ peakBytes }) => peakBytes / deepest, formatBytes(deepest), "in the deepest queue"],
    ["Pauses", ({ paused }) => paused, "100%", "of the run spent paused"],
  ];
  const place = html("div");
  const show = (index) => {
    const [, shareOf, high, meaning] = views[index];
    const select = chooser("Colour links by", views.map(([name]) => name), index, show);
    place.replaceChildren(fabricDrawing(fabric, shareOf), html("div", { class: "bar" }, heatLegend("0", high, meaning), select));
  };
  const grouped = fabric.nodes.some(({ members }) => members > 1) ? " Neighbouring nodes are drawn as one, with the worst of their links." : "";
  show(0);
  return card({ title: "The fabric", wide: true, caption: `Each cable has the colour of its worse direction.${grouped}` }, place);
}

function tierHeatCard(fabric, lower, upper, upward) {
  const [low, high] = [tierName(lower[0].tier), tierName(upper[0].tier)];
  const cell = (row, column) => {
    const link = upward ? fabric.between(lower[row], upper[column]) : fabric.between(upper[column], lower[row]);
    return link && { share: link.load, tip: () => linkText(link) };
  };
  return card({ title: upward ? `Load from ${low} up to ${high}` : `Load from ${high} down to ${low}`,
    caption: "A row of one colour is evenly balanced." },
  heatMap({ rows: lower.map(({ name }) => name), columns: upper.map(({ name }) => name), rowTitle: low, columnTitle: high, cell }),
  heatLegend("0", "100%", "of the run spent sending"));
}

// For the lowest two pairs of tiers of switches.
function tierHeatCards(fabric) {
  const tiers = fabric.tiers.filter(([node]) => node.tier > 0).reverse().slice(0, 3);
  return tiers.slice(1).flatMap((upper, index) => [true, false].map((upward) => tierHeatCard(fabric, tiers[index], upper, upward)));
}
