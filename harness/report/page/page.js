// Reads the data and puts the page together.

function themeButton() {
  const button = html("button", { type: "button" }, "Light / dark");
  const root = document.documentElement;
  button.addEventListener("click", () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
  });
  return button;
}

function masthead({ title, clock, version }, runs, total) {
  const sizes = distinct(runs.map(({ picture: { fabric } }) => `${counted(fabric.hosts, "host")} on ${counted(fabric.switches, "switch", "es")}`));
  const facts = [sizes.length === 1 && sizes[0], counted(total, "run"), clock === "live" ? "live on DPDK" : "virtual time", `version ${version}`];
  return html("header", { class: "bar" }, html("span", { class: "brand" }, "railfab"), html("b", {}, title),
    html("span", { class: "muted" }, facts.filter(Boolean).join(" · ")), themeButton());
}

function drawPage() {
  const { overview, runs } = JSON.parse(document.getElementById("data").textContent);
  const { combinations } = overview;
  const policies = distinct(combinations.map(({ policy }) => policy));
  const total = combinations.reduce((sum, { seeds }) => sum + seeds, 0);
  for (const combination of combinations) combination.colour = seriesColour(policies.indexOf(combination.policy));
  for (const run of runs) run.combination = combinations.findLast(({ first_run: first }) => first <= run.number);
  for (const run of runs) {
    if (run.status === "completed") run.warnings = run.warnings.filter((warning) => !overview.warnings.includes(warning));
  }

  document.title = `${overview.title} · railfab`;
  document.addEventListener("pointermove", showTooltip);
  fill(document.getElementById("page"), {}, [masthead(overview, runs, total),
    html("p", { class: "muted assumed" }, overview.assumed), verdictSection(overview),
    comparisonSection(overview), runs.length > 0 && runSection(runs, total)]);
  document.body.dataset.state = "drawn";
}

drawPage();
