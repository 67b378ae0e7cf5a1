// Parallel coordinates, in plain SVG: plotly's need WebGL, which remote desktops often lack.

const MAX_LINES = 400, TOP = 34, BOTTOM = 290, MARGIN = 80;
const parallel = { axes: [], brushes: new Map(), drag: null }; // a brush is a column's name, and a test of a row

// `place` takes a value to 0 (bottom) to 1 (top).
function axisOf(column, rows) {
  const values = rows.map(column.of).filter((value) => value != null), distinct = [...new Set(values)];
  if (distinct.length < 2) return null;
  if ((distinct.length <= 8 && column.choices) || distinct.some((value) => typeof value !== "number")) {
    distinct.sort(compare);
    const places = new Map(distinct.map((value, i) => [value, i / (distinct.length - 1)]));
    const every = Math.ceil(distinct.length / 12);
    return { column, place: (value) => places.get(value), ticks: distinct.filter((_, i) => i % every === 0) };
  }
  values.sort(ascending);
  let low = values[0], high = values.at(-1);
  const middle = values[values.length >> 1], crop = column.goal && values.length > 3;
  if (crop && column.goal === "maximize" && middle < high) low = values.find((value) => value >= high - 10 * (high - middle));
  if (crop && column.goal === "minimize" && middle > low) high = values.findLast((value) => value <= low + 10 * (middle - low));
  const isLog = low > 0 && high > 20 * low && middle < (low + high) / 4, [to, from] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const place = (value) => Math.min(1, Math.max(0, (to(value) - to(low)) / (to(high) - to(low))));
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => from(to(low) + share * (to(high) - to(low))));
  return { column, place, ticks, digits: column.isParam ? 3 : 4, cropped: values.filter((value) => value < low || value > high).length };
}

function drawParallel(matching) {
  const node = byId("parallel"), rows = [...sweep.rows.values()].filter((row) => row.values[0] != null);
  const axes = table.columns.filter((one) => one.isParam || one.isMetric).map((one) => axisOf(one, rows)).filter(Boolean);
  byId("coordinates").hidden = axes.length < 2;
  parallel.axes = axes;
  if (axes.length < 2) return;
  const width = Math.max(node.parentNode.clientWidth, 120 * axes.length);
  axes.forEach((axis, i) => (axis.x = MARGIN + (i * (width - 2 * MARGIN)) / (axes.length - 1)));
  const y = (axis, value) => (value == null ? BOTTOM + 16 : BOTTOM - axis.place(value) * (BOTTOM - TOP)).toFixed(1);

  rows.sort((a, b) => lossOf(a.values[0]) - lossOf(b.values[0]));
  const ranks = new Map(rows.map((row, i) => [row, i / (rows.length - 1)]));
  const lit = rows.filter((row) => matching.has(row)), rest = rows.filter((row) => !matching.has(row));
  const sample = (some, most) => some.filter((_, i) => i < most / 4 || i % Math.ceil(some.length / (most * 0.75)) === 0);
  const shown = lit.length > MAX_LINES ? sample(lit, MAX_LINES) : lit;
  const line = (row, attributes) => {
    const points = axes.map((axis) => `${axis.x.toFixed(0)},${y(axis, axis.column.of(row))}`).join(" ");
    return svg("polyline", { points, ...attributes }, svg("title", {}, `trial ${row.n}: ${show(row.values[0])}`));
  };
  const shade = (row) => `color-mix(in oklab, var(--accent) ${Math.round(100 * (1 - ranks.get(row)) ** 2)}%, var(--warm))`;
  const lines = [
    ...sample(rest, MAX_LINES / 4).map((row) => line(row, { class: "dim" })),
    ...[...shown].reverse().map((row) => {
      const style = `stroke: ${shade(row)}; opacity: ${shown.length > 100 ? 0.3 : 0.7}`;
      return line(row, { "data-trial": row.n, ...(row.n === sweep.findings.best ? { class: "winner" } : { style }) });
    }),
  ];
  const short = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const drawn = axes.map((axis, i) => {
    const brush = parallel.brushes.get(axis.column.id), ends = brush?.ends(axis).map((end) => BOTTOM - end * (BOTTOM - TOP));
    return svg(
      "g",
      { transform: `translate(${axis.x.toFixed(0)})` },
      svg("line", { y1: TOP, y2: BOTTOM }),
      svg("text", { y: 14, class: "name" }, short(axis.column.name, 20), svg("title", {}, axis.column.name)),
      axis.ticks.map((value) => svg("text", { x: -7, y: y(axis, value) }, short(show(value, axis.digits), 11))),
      ends && svg("rect", { class: "brush", x: -6, width: 12, y: ends[1] - 3, height: ends[0] - ends[1] + 6 }),
      svg("rect", { class: "grip", "data-axis": i, x: -14, width: 28, y: TOP - 10, height: BOTTOM - TOP + 20 }),
    );
  });
  fill(node, { width, height: BOTTOM + 22 }, []);
  patch(node, [svg("g", {}, lines), ...drawn]);
  byId("parallel-note").textContent = [
    "Blue is better. Drag along an axis to filter the trials, and click it to undo that.",
    shown.length < lit.length && `A sample of ${shown.length} of ${counted(lit.length, "trial")}, with the best.`,
    ...axes.map((axis) => axis.cropped && `At the end of ${axis.column.name}: ${counted(axis.cropped, "trial")} far worse than it shows.`),
  ].filter(Boolean).join(" ");
}

// A brush holds values and not places, because new trials may stretch its axis.
function brushOver(axis, from, to) {
  const inside = [...sweep.rows.values()].map(axis.column.of).filter((value) => value != null && axis.place(value) >= from && axis.place(value) <= to);
  inside.sort(compare);
  const [low, high] = [inside[0], inside.at(-1)];
  return {
    test: (row) => axis.column.of(row) != null && low != null && compare(axis.column.of(row), low) >= 0 && compare(axis.column.of(row), high) <= 0,
    ends: (now) => (low == null || parallel.drag ? [Math.max(0, from), Math.min(1, to)] : [now.place(low) ?? 0, now.place(high) ?? 1]),
  };
}

const heightOf = (event) => (BOTTOM - event.clientY + byId("parallel").getBoundingClientRect().top) / (BOTTOM - TOP);

byId("parallel").addEventListener("pointerdown", (event) => {
  const axis = parallel.axes[event.target.dataset.axis];
  if (!axis) return;
  event.preventDefault();
  parallel.drag = { axis, from: heightOf(event) };
  parallel.brushes.delete(axis.column.id);
});
addEventListener("pointermove", (event) => {
  if (!parallel.drag) return;
  const { axis, from } = parallel.drag, to = heightOf(event);
  if (Math.abs(to - from) < 0.01) return;
  parallel.brushes.set(axis.column.id, brushOver(axis, Math.min(from, to), Math.max(from, to)));
  refilter();
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    if (!parallel.drag) return;
    parallel.drag = null;
    refilter();
  });
}
