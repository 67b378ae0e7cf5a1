// Any metric's curves, for the trials that are ticked in the table.

const MAX_CURVES = 24;
const UNITS = [["epoch", "by epoch"], ["step", "by step"], ["number", "by value number"]];
const curves = { ticked: null }; // until the reader ticks one, the winners and what is running

function chosenTrials() {
  const { featured, own } = sweep.findings;
  const running = [...sweep.rows.values()].filter((row) => row.outcome === "running").slice(0, 8);
  const usual = [...featured.map(([number]) => number), own, ...running.map((row) => row.n)];
  const leaders = featured.length === 1 ? sweep.findings.leaders : [];
  return [...new Set(curves.ticked ?? [...usual, ...leaders])].filter((number) => sweep.rows.has(number));
}

function tick(number, isTicked) {
  const others = chosenTrials().filter((one) => one !== number);
  if (isTicked && others.length >= MAX_CURVES) toast(`At most ${MAX_CURVES} curves are drawn at once.`);
  else curves.ticked = isTicked ? [...others, number] : others;
  refresh();
}

const trialColour = (number, chosen) => `--c${chosen.indexOf(number) % 8}`;

// A saved page has the details or never will. A served one asks again for a trial that has changed.
async function loadDetails(number) {
  const row = sweep.rows.get(number), { details } = sweep, known = details.get(number);
  if (!sweep.served || !row || known?.isLoading) return;
  if (known?.row === row && (row.outcome !== "running" || performance.now() < known.freshUntil)) return;
  const began = performance.now();
  details.set(number, { ...known, isLoading: true });
  const found = await ask(`trials/${number}`).catch(() => ({ ...known, row: null }));
  details.set(number, { row, ...found, freshUntil: performance.now() + 2000 + 10 * (performance.now() - began) });
  drawCurves();
  drawTrial();
}

// The range that keeps most curves legible: that of their later halves, and as much more as does not dwarf it.
function legibleRange(lines) {
  const middles = lines.map((line) => line.slice(line.length >> 1).sort(ascending)).filter((late) => late.length);
  if (!middles.length) return null;
  const middleOf = (sorted) => sorted[(sorted.length - 1) >> 1];
  const centre = middleOf(middles.map(middleOf).sort(ascending));
  const distances = (line) => line.map((value) => Math.abs(value - centre)).sort(ascending);
  const reach = middleOf(lines.map(distances).map((far) => far[Math.floor((far.length - 1) * 0.9)] ?? 0).sort(ascending));
  const all = lines.flat(), kept = all.filter((value) => Math.abs(value - centre) <= 6 * reach).sort(ascending);
  return reach && kept.length < all.length ? [kept[0], kept.at(-1)] : null;
}

function drawCurves() {
  const chosen = chosenTrials(), node = byId("figure-curves");
  const curvesOf = (number) => sweep.details.get(number)?.curves ?? [];
  const names = [...new Set(chosen.flatMap((number) => curvesOf(number).map((curve) => curve.name)))];
  offer(byId("metric"), names.map((name) => [name, name]), names.includes(sweep.series) ? sweep.series : names[0]);
  const metric = byId("metric").value, isLog = byId("logarithmic").checked;
  const having = chosen.map((n) => [n, curvesOf(n).find((curve) => curve.name === metric)]).filter(([, curve]) => curve);
  const units = UNITS.filter(([unit]) => having.some(([, curve]) => curve[unit]));
  offer(byId("unit"), units, units.find(([unit]) => having.every(([, curve]) => curve[unit]))?.[0]);
  const unit = byId("unit").value, drawn = having.filter(([, curve]) => curve[unit]);
  const across = unit === "number" ? "value number" : unit, groups = new Map(sweep.findings.featured);

  const data = drawn.map(([number, curve]) => {
    const row = sweep.rows.get(number), about = groups.get(number) || row.role || (row.outcome !== "complete" && row.outcome);
    return {
      uid: `trial${number}`,
      name: plain(`trial ${number}${about ? `: ${about}` : ""}`),
      x: curve[unit],
      y: curve.value,
      customdata: curve.value.map(() => number),
      hovertext: curve.value.map((value, i) => `trial ${number}<br>${across} ${show(curve[unit][i])}<br>${plain(metric)} ${show(value, 6)}`),
      hoverinfo: "text",
      mode: curve.value.length < 16 ? "lines+markers" : "lines",
      showlegend: true,
      marker: { size: 4 },
      line: { color: trialColour(number, chosen), width: number === sweep.findings.best ? 3 : 1.6, dash: row.outcome === "running" ? "dot" : "solid" },
    };
  });

  const notes = [], named = (pairs) => pairs.map(([number]) => number).join(", ");
  const scaled = (value) => (isLog ? Math.log10(value) : value), isDrawn = (value) => value != null && (!isLog || value > 0);
  const range = legibleRange(drawn.map(([, curve]) => curve.value.filter(isDrawn).map(scaled)));
  const yaxis = { title: { text: plain(metric) }, type: isLog ? "log" : "linear" };
  const note = (text, pairs) => pairs.length && notes.push(`${text}: trial ${named(pairs)}.`);
  if (range) {
    const room = (range[1] - range[0]) / 20, isOut = (value) => isDrawn(value) && (scaled(value) < range[0] || scaled(value) > range[1]);
    yaxis.range = [range[0] - room, range[1] + room];
    note("Partly off the scale, until you double-click", drawn.filter(([, curve]) => curve.value.some(isOut)));
  }
  note(`Gaps are values that are not finite${isLog ? " or not above 0" : ""}`, drawn.filter(([, curve]) => !curve.value.every(isDrawn)));
  note("Thinned to the highs and lows", drawn.filter(([, curve]) => curve.of > curve.value.length));
  const missing = chosen.filter((number) => !drawn.some(([one]) => one === number)).map((number) => [number]);
  note("No such curve", missing.filter(([number]) => sweep.details.get(number)?.curves));
  if (!sweep.served) note("Left out of this file", missing.filter(([number]) => !sweep.details.has(number)));
  byId("curves-note").textContent = [...notes, "Tick trials in the table to draw them here."].join(" ");
  byId("unchoose").hidden = !curves.ticked;
  node.hidden = byId("metric").hidden = byId("unit").hidden = !data.length;
  if (data.length) draw(node, { data, xaxis: { title: { text: across }, type: "linear" }, yaxis });
}

for (const id of ["metric", "unit", "logarithmic"]) {
  byId(id).addEventListener("change", () => {
    drawCurves();
    unzoom(byId("figure-curves"));
  });
}
byId("unchoose").addEventListener("click", () => {
  curves.ticked = null;
  refresh();
});
