// Draws with plotly.js, in the page's colours, and keeps the reader's zoom.

const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

// A figure that is out of sight is drawn again only when it comes back.
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.isHidden = !isIntersecting;
    if (isIntersecting && target.isStale) paint(target);
  }
});
const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.layout && target.clientWidth && target.clientWidth !== target.layout.width) setTimeout(paint, 0, target);
  }
});

function draw(node, figure) {
  const source = JSON.stringify(figure);
  if (!node || node.source === source) return;
  Object.assign(node, { source, isStale: true });
  if (!node.isHidden || !node.layout) paint(node);
}

function paint(node) {
  const themed = (key, value) => (key === "color" && typeof value === "string" ? colour(value) : value);
  const { data, xaxis, yaxis, legend } = JSON.parse(node.source, themed);
  const axis = { gridcolor: colour("--grid"), zeroline: false, automargin: true, exponentformat: "e" };
  const layout = {
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    width: node.clientWidth,
    height: node.clientHeight,
    margin: { l: 40, r: 8, t: 8, b: 36 },
    legend: { orientation: "h", y: 1.01, yanchor: "bottom", font: { size: 11 }, title: { text: legend ?? "", font: { size: 11 } } },
    font: { family: getComputedStyle(node).fontFamily, color: colour("--muted"), size: 12 },
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--faint"), font: { color: colour("--ink") }, align: "left" },
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    uirevision: node.resets ?? "first",
  };
  for (const name of node.isZoomed ? ["xaxis", "yaxis"] : []) {
    const { range, autorange } = node.layout[name];
    Object.assign(layout[name], { range: [...range], autorange });
  }
  for (const trace of data) trace.visible = !(trace.meta === "edge" && node.isZoomed);
  const isNew = !node.layout;
  node.isStale = false;
  Plotly.react(node, data, layout, { displayModeBar: false, doubleClick: "autosize", showTips: false });
  if (isNew) watch(node);
}

function watch(node) {
  sight.observe(node);
  widths.observe(node);
  node.append(el("button", { class: "unzoom", "data-unzoom": true, hidden: true }, "Reset the zoom"));
  let opening; // it waits, because the click may be half of a double click
  node.on("plotly_click", ({ points: [point] }) => {
    clearTimeout(opening);
    if (point.customdata != null) opening = setTimeout(openTrial, 350, point.customdata);
  });
  node.on("plotly_doubleclick", () => clearTimeout(opening));
  node.on("plotly_relayout", (changes) => {
    if (!Object.keys(changes).some((key) => /^[xy]axis/.test(key))) return;
    node.isZoomed = true;
    node.querySelector(".unzoom").hidden = false;
    setTimeout(paint, 0, node);
  });
}

function unzoom(node) {
  if (!node.layout) return;
  Object.assign(node, { isZoomed: false, resets: (node.resets ?? 0) + 1 });
  node.querySelector(".unzoom").hidden = true;
  paint(node);
}

onClick("unzoom", (_, button) => unzoom(button.parentNode));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const node of document.querySelectorAll(".figure")) if (node.layout) paint(node);
});
