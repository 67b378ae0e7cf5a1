// The table of trials: sorting, filtering and pages.

const PAGE_ROWS = 15;
const table = { columns: [], sort: null, page: 0, cause: null };
const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
}

function columnsOf({ params, metrics }) {
  return [
    { id: "n", name: "trial", of: (row) => row.n },
    { id: "outcome", name: "outcome", of: (row) => row.outcome },
    ...params.map(({ name, choices }, i) => ({ id: `p ${name}`, name, choices, isParam: true, of: (row) => row.params[i] })),
    ...metrics.map(({ name, goal }, i) => ({ id: `m ${name}`, name, goal, isMetric: true, of: (row) => row.values[i] })),
    { id: "time", name: "time", of: age },
    { id: "where", name: "where", of: (row) => row.where },
    { id: "note", name: "note", of: (row) => [row.role, row.excluded, row.cause].filter(Boolean).join("; ") || null },
  ];
}

// Each word must hold: a comparison such as `lr<0.1`, or text that is somewhere in the row.
function testOf(word) {
  const [, name, sign, text] = word.match(/^(.+?)(<=|>=|!=|=|<|>)(.*)$/) ?? [];
  const column = table.columns.findLast((one) => one.name.toLowerCase() === name);
  if (!column) return (row) => table.columns.some((one) => show(one.of(row)).toLowerCase().includes(word));
  return (row) => {
    const value = column.of(row), isNumber = typeof value === "number" && !Number.isNaN(Number(text));
    if (!text || value == null) return !text || sign === "!=";
    const order = isNumber ? (Number(show(value)) === Number(text) ? 0 : value - text) : compare(String(value).toLowerCase(), text);
    return { "<": order < 0, "<=": order <= 0, "=": order === 0, "!=": order !== 0, ">": order > 0, ">=": order >= 0 }[sign];
  };
}

function filters() {
  const words = byId("filter").value.toLowerCase().replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1").split(/\s+/).filter(Boolean);
  const outcome = byId("outcome").value;
  return [
    ...words.map(testOf),
    ...[...parallel.brushes.values()].map((brush) => brush.test),
    outcome && ((row) => row.outcome === outcome),
    table.cause && ((row) => table.cause.has(row.n)),
  ].filter(Boolean);
}

// At first: what is running, the recommended trial, and the others from best to worst.
function ordered(rows) {
  const column = table.columns.find((one) => one.id === table.sort?.id);
  const tier = (row) => (row.outcome === "running" ? 0 : row.n === sweep.findings.best ? 1 : row.excluded ? 3 : row.values[0] == null ? 4 : 2);
  if (!column) return rows.sort((a, b) => tier(a) - tier(b) || lossOf(a.values[0] - b.values[0]) || a.n - b.n);
  const keyed = rows.map((row) => [column.of(row), row]);
  keyed.sort(([a, one], [b, other]) => (a == null) - (b == null) || table.sort.sign * compare(a, b) || one.n - other.n);
  return keyed.map(([, row]) => row);
}

function cellOf(column, row, winners) {
  const value = column.of(row);
  if (column.id === "n") {
    const star = winners.has(row.n) && el("span", { class: "star", title: "a winner" }, " ★");
    return el("td", {}, el("button", { class: "link" }, String(row.n)), star);
  }
  if (column.id === "outcome") return el("td", {}, el("span", { class: `outcome ${value}` }, value));
  if (column.id === "time") return el("td", {}, value ? duration(value) : "");
  if (column === table.columns.find((one) => one.isMetric) && value == null && row.last != null) {
    return el("td", { class: "muted", title: "its latest value" }, `(${show(row.last)})`);
  }
  return el("td", { class: column.isMetric ? "value" : column.isParam ? null : "muted", title: value }, show(value));
}

function drawTable() {
  const all = [...sweep.rows.values()], counts = new Map();
  for (const row of all) counts.set(row.outcome, (counts.get(row.outcome) ?? 0) + 1);
  const { picked } = byId("outcome").dataset;
  if (picked && !counts.has(picked)) counts.set(picked, 0);
  offer(byId("outcome"), [["", "any outcome"], ...[...counts.keys()].sort().map((outcome) => [outcome, outcome])]);

  const tests = filters(), rows = ordered(all.filter((row) => tests.every((test) => test(row))));
  table.page = Math.max(0, Math.min(table.page, Math.ceil(rows.length / PAGE_ROWS) - 1));
  const start = table.page * PAGE_ROWS, shown = rows.slice(start, start + PAGE_ROWS);
  const chosen = chosenTrials(), winners = new Set(sweep.findings.winners);
  const columns = table.columns.filter((one) => one.id !== "where" || all.some((row) => row.where));
  const heads = columns.map(({ id, name }) => {
    const order = table.sort?.id === id && (table.sort.sign > 0 ? "ascending" : "descending");
    return el("th", { "aria-sort": order }, el("button", { "data-sort": id }, name));
  });
  const lines = shown.map((row) => {
    const checked = chosen.includes(row.n), style = checked && `accent-color: var(${trialColour(row.n, chosen)})`;
    const box = el("input", { type: "checkbox", "data-tick": row.n, "aria-label": `Draw trial ${row.n}`, checked, style });
    return el("tr", { id: `row-${row.n}`, "data-trial": row.n }, el("td", {}, box), columns.map((one) => cellOf(one, row, winners)));
  });
  patch(byId("table"), [el("thead", {}, el("tr", {}, el("th", {}, "curve"), heads)), el("tbody", {}, lines)]);

  byId("count").textContent = [
    rows.length ? `${start + 1} to ${start + shown.length} of ${counted(rows.length, "trial")}` : "No trials",
    tests.length ? ` that match, among ${all.length.toLocaleString("en")}.` : ".",
    all.length < sweep.total ? ` This file holds the best and a sample of the sweep's ${counted(sweep.total, "trial")}.` : "",
  ].join("");
  byId("previous").disabled = !start;
  byId("next").disabled = start + PAGE_ROWS >= rows.length;
  byId("unfilter").hidden = !tests.length;
  return new Set(rows);
}

function refilter() {
  table.page = 0;
  refresh();
}

function showOnly(outcome, cause) {
  parallel.brushes.clear();
  [byId("filter").value, byId("outcome").dataset.picked, table.cause] = ["", outcome, cause];
  refilter();
  if (outcome || cause) byId("trials").scrollIntoView();
}

onClick("sort", (id) => {
  const sign = table.columns.find((one) => one.id === id).goal === "maximize" ? -1 : 1;
  table.sort = { id, sign: table.sort?.id === id ? -table.sort.sign : sign };
  refilter();
});
onClick("outcome", (outcome) => showOnly(outcome, null));
onClick("cause", (i) => showOnly("", new Set(sweep.findings.causes[i])));
byId("unfilter").addEventListener("click", () => showOnly("", null));
byId("filter").addEventListener("input", refilter);
byId("outcome").addEventListener("change", refilter);
byId("table").addEventListener("change", ({ target }) => tick(Number(target.dataset.tick), target.checked));
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    table.page += step;
    drawTable();
  });
}
