"use strict";
// What the other scripts share. Users' text reaches the page only as text nodes, or through the server's templates.

const byId = (id) => document.getElementById(id);
const first = JSON.parse(byId("data").textContent);
// The sweep, as far as the page knows it. A row's `params` and `values` are in the order of `columns`.
const sweep = { name: first.name, served: first.served, rows: new Map(), details: new Map(), steers: false };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(2).filter((child) => child !== false && child != null));
  return node;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Gives `node` these children by changing only what differs, which keeps the reader's scroll, focus and selected text.
function patch(node, children) {
  const named = new Map([...node.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set(children.map((child) => child.id));
  for (const [id, child] of named) if (!wanted.has(id)) child.remove();
  let place = node.firstChild;
  for (const fresh of children) {
    const old = fresh.id ? named.get(fresh.id) : !place?.id && place?.nodeName === fresh.nodeName ? place : null;
    if (old && old === place) place = place.nextSibling;
    else node.insertBefore(old ?? fresh, place);
    if (old) patchOne(old, fresh);
  }
  while (place) [place] = [place.nextSibling, place.remove()];
}

function patchOne(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    const kept = fresh.data.startsWith(old.data) ? old.length : 0; // a log grows at its end
    if (old.data !== fresh.data) old.replaceData(kept, old.length, fresh.data.slice(kept));
  } else if (!old.classList.contains("figure")) {
    for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (old.type === "checkbox") old.checked = fresh.checked;
    patch(old, [...fresh.childNodes]);
  }
}

function patchHtml(node, html) {
  const template = el("template");
  template.innerHTML = html;
  patch(node, [...template.content.childNodes]);
}

// Keeps the reader's choice for as long as it is among the `[value, label]` pairs.
function offer(select, options, otherwise = options[0]?.[0]) {
  const wanted = select.dataset.picked;
  patch(select, options.map(([value, label]) => el("option", { value }, label)));
  select.value = options.some(([value]) => value === wanted) ? wanted : otherwise;
}
document.addEventListener("change", ({ target }) => (target.dataset.picked = target.value), true);

// Calls `act(value, element)` for a click on anything with this data attribute.
function onClick(name, act) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest?.(`[data-${name}]`);
    if (element && !event.target.matches("input")) act(element.dataset[name], element);
  });
}

function show(value, digits = 5) {
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e12)) return String(value ?? "");
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7 ? rounded.toExponential() : String(rounded);
}

function duration(seconds) {
  const whole = Math.round(seconds), two = (count) => String(Math.floor(count)).padStart(2, "0");
  if (whole < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  return whole < 3600 ? `${Math.floor(whole / 60)}m${two(whole % 60)}s` : `${Math.floor(whole / 3600)}h${two((whole / 60) % 60)}m`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const age = (row) => row.seconds + (row.started ? Math.max(0, sweep.now - row.started) : 0);
const ascending = (a, b) => a - b;
const lossOf = (value) => (sweep.columns.metrics[0].goal === "maximize" ? -value : value);

// With a body it is a button's request. It throws the server's reason.
async function ask(path, body) {
  const headers = { "X-Sweep-Token": localStorage.getItem("sweep-token") ?? "", "Content-Type": "application/json" };
  const answer = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  const found = await answer.json().catch(() => ({ reason: `The server failed with status ${answer.status}.` }));
  if (found.reason) throw new Error(found.reason);
  return found;
}

function toast(message) {
  Object.assign(byId("toast"), { textContent: message, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (byId("toast").hidden = true), 6000);
}
