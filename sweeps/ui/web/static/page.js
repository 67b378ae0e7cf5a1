// Takes each update into the page. A saved page has just one.

const POLL_MS = 500, SLOW_POLL_MS = 2000;

function take(update) {
  const { rows, details, findings, status, ...rest } = update;
  if (update.columns) { // the first update, or the sweep was edited or started afresh
    Object.assign(sweep, { rows: new Map(), details: new Map(Object.entries(details ?? {}).map(([n, one]) => [Number(n), one])) });
    sweep.findings = { revision: -1, figures: {}, featured: [], winners: [], leaders: [], causes: [], ended: 0 };
    table.columns = columnsOf(update.columns);
    table.cause = null;
    parallel.brushes.clear();
    const example = update.columns.params.findIndex((_, i) => typeof rows[0]?.params[i] === "number");
    byId("filter").placeholder = example < 0 ? "Filter" : `Filter, such as ${update.columns.params[example].name}<=${show(rows[0].params[example], 2)}`;
    if (!findings) for (const id of ["answer", "analysis"]) byId(id).classList.add("outdated");
  }
  const wasSteering = sweep.steers;
  Object.assign(sweep, rest);
  for (const row of rows) sweep.rows.set(row.n, row);
  if (status) patchHtml(byId("status"), status);
  if (findings) takeFindings(findings);

  const ended = [...sweep.rows.values()].filter((row) => row.outcome !== "running").length;
  if (ended <= sweep.findings.ended || !sweep.served) sweep.agreedAt = sweep.now;
  byId("lag").hidden = !(sweep.now - sweep.agreedAt > 3);
  byId("lag").textContent = `The findings are from the first ${counted(sweep.findings.ended, "trial")}. Newer ones are being worked in.`;
  const time = new Date(sweep.now * 1000);
  byId("updated").textContent = sweep.served
    ? `Updated ${time.toLocaleTimeString()}`
    : `Saved ${time.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" })}`;
  if (sweep.served) {
    byId("add").disabled = !sweep.steers;
    byId("stop").disabled = !sweep.steers || !["running", "stopping"].includes(sweep.state);
    byId("locked").hidden = update.steers !== false;
    document.title = `${sweep.name}: ${sweep.state}`;
  }
  if (update.columns || findings || rows.some((row) => row.outcome !== "running")) refresh();
  else if (ended < sweep.rows.size || wasSteering !== sweep.steers) refresh({ sameResults: true });
}

function takeFindings(findings) {
  sweep.findings = findings;
  for (const [id, html] of Object.entries(findings.parts)) {
    patchHtml(byId(id), html);
    byId(id).classList.remove("outdated");
  }
  // One at a time, so that the page answers in between.
  for (const name of Object.keys(findings.figures)) {
    setTimeout(() => sweep.findings.figures[name] && draw(byId(`figure-${name}`), sweep.findings.figures[name]));
  }
}

function refresh({ sameResults = false } = {}) {
  const matching = drawTable();
  if (!sameResults) drawParallel(matching);
  chosenTrials().forEach(loadDetails);
  drawCurves();
  drawTrial();
  loadTrial();
}

async function poll() {
  const known = { id: sweep.id, rows: sweep.revision, findings: sweep.findings.revision };
  const update = await ask(`changes?${new URLSearchParams(known)}`).catch((error) => {
    const reason = error instanceof TypeError ? "`sweep dashboard` does not answer." : error.message;
    byId("trouble").textContent = `This page is out of date, and keeps trying. ${reason}`;
  });
  setTimeout(poll, document.hidden || !update ? SLOW_POLL_MS : POLL_MS);
  byId("trouble").hidden = Boolean(update);
  if (update) take(update);
}

onClick("go", (id) => byId(id)?.scrollIntoView());
addEventListener("resize", () => refresh());
take(first);
if (sweep.served) poll();
