// The first thing on the page: the result's headline, with its warnings and notes.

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

// What follows a line break in a note is a command.
function noteOf(note) {
  const [sentence, ...command] = note.split("\n");
  return html("p", { class: "note" }, sentence, command.length > 0 && html("code", {}, command.join("\n").trim()));
}

function verdictSection({ headline, combinations, notes, warnings }) {
  const failures = failuresText(combinations);
  return html("section", { id: "verdict" }, html("h1", {}, headline.replace(/(\d) us\b/g, "$1\u00a0µs")),
    failures && html("p", { class: "lead" }, html("span", { class: "bad" }, failures)), warningList(warnings), notes.map(noteOf));
}
