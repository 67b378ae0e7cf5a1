// One trial's settings, cause and log, and the buttons that steer the sweep.

const opened = { number: null, log: null, isLoading: false, isSure: false };

function openTrial(number) {
  if (!sweep.rows.has(number)) return toast(`Trial ${number} is not in this file. See: sweep logs ${sweep.name} ${number}`);
  Object.assign(opened, { number, log: sweep.details.get(number)?.log, loggedRow: null, isSure: false });
  byId("trial").replaceChildren();
  if (!byId("trial").open) byId("trial").showModal();
  drawTrial();
  byId("trial").scrollTop = 0;
  loadTrial();
}

async function loadTrial() {
  const { number } = opened, row = sweep.rows.get(number);
  if (!sweep.served || !row || !byId("trial").open) return;
  loadDetails(number);
  if (opened.isLoading || (opened.loggedRow === row && row.outcome !== "running")) return;
  opened.isLoading = true;
  const log = await ask(`logs/${number}`).catch(() => null);
  opened.isLoading = false;
  if (log && opened.number === number) Object.assign(opened, { log, loggedRow: row });
  drawTrial();
}

function drawTrial() {
  const dialog = byId("trial"), row = sweep.rows.get(opened.number), { log } = opened;
  if (!dialog.open || !row) return dialog.close();
  const details = sweep.details.get(row.n), params = sweep.columns.params.map(({ name }, i) => [name, row.params[i]]);
  const list = (id, title, pairs) => {
    const items = pairs.filter(([, value]) => value != null).map(([name, value]) => [el("dt", {}, name), el("dd", {}, show(value, 6))]);
    return items.length > 0 && el("div", { id }, el("h3", {}, title), el("dl", {}, items));
  };
  const code = (id, text) => el("div", { class: "code", id: `around-${id}` }, el("button", { "data-copy": true }, "Copy"), el("pre", { id }, text));
  const metrics = new Map([...(details?.metrics ?? []), ...sweep.columns.metrics.map(({ name }, i) => [name, row.values[i]]).filter(([, value]) => value != null)]);
  const whole = `sweep logs ${sweep.name} ${row.n}`, before = byId("log");
  const isAtEnd = !before || before.scrollTop + before.clientHeight >= before.scrollHeight - 8;
  const canCancel = sweep.steers && sweep.state === "running" && ["running", "paused"].includes(row.outcome);
  patch(dialog, [el("div", {},
    el("div", { class: "head" },
      el("h2", {}, `Trial ${row.n} `, el("span", { class: `outcome ${row.outcome}` }, row.outcome)),
      sweep.steers && el("button", { id: "vary", "data-vary": row.n }, "Add one like it"),
      canCancel && el("button", { id: "cancel", class: "danger", "data-cancel": row.n }, opened.isSure ? "Yes, cancel it" : "Cancel this trial"),
      el("button", { id: "close", "data-close": true }, "Close")),
    row.cause && el("p", { id: "why", class: "cause" }, row.cause),
    row.excluded && el("p", { id: "excluded" }, `It cannot win: ${row.excluded}.`),
    el("p", { id: "refusal", class: "refusal", role: "alert" }, byId("refusal")?.textContent),
    el("div", { id: "lists", class: "lists" },
      list("settings", "Settings", details?.settings ?? params),
      list("values", "Last values", [...metrics]),
      list("run", "Run", [["role", row.role], ["time", duration(age(row))], ["where", row.where], ...(details?.facts ?? [])])),
    details?.command ? el("div", { id: "ran" }, el("h3", {}, "Command"), code("command", details.command)) : null,
    el("h3", { id: "output" }, "Log"),
    log?.text ? code("log", log.text) : null,
    el("p", { id: "rest", class: "muted" },
      log ? (log.cut ? `This is its end. For all of it: ${whole}` : log.text ? "" : "It has no output.")
        : sweep.served ? "Loading." : `Its log and curves are left out, to keep this file small. See: ${whole}`),
  )]);
  if (isAtEnd && byId("log")) byId("log").scrollTop = byId("log").scrollHeight;
}

function openAdding(number) {
  const values = sweep.rows.get(number)?.params ?? [], exact = new Map(number == null ? [] : sweep.details.get(number)?.settings);
  const best = sweep.rows.get(sweep.findings.best)?.params ?? [];
  const fields = sweep.columns.params.map(({ name, choices }, i) => {
    const value = exact.get(name) ?? values[i], list = choices && `choices-${i}`;
    return [
      el("label", { for: `field-${i}` }, name),
      el("input", { id: `field-${i}`, "data-key": name, list, value, placeholder: show(best[i]), autocomplete: "off" }),
      el("datalist", { id: list }, (choices ?? []).map((choice) => el("option", { value: choice }))),
    ];
  });
  byId("fields").replaceChildren(...fields.flat());
  byId("trial").close();
  openDialog(byId("adding"));
}

function openDialog(dialog) {
  dialog.querySelector(".refusal").textContent = "";
  dialog.showModal();
}

async function steer(dialog, action, body) {
  if (dialog.ariaBusy === "true") return; // a second click would queue a second trial
  dialog.ariaBusy = "true";
  try {
    toast((await ask(action, body)).message);
    dialog.close();
  } catch (error) {
    dialog.querySelector(".refusal").textContent = error.message;
  }
  dialog.ariaBusy = "false";
}

onClick("trial", (number, element) => {
  const isSelecting = !getSelection().isCollapsed && element.contains(getSelection().anchorNode);
  if (!isSelecting) openTrial(Number(number));
});
onClick("close", (_, button) => button.closest("dialog").close());
onClick("vary", (number) => openAdding(Number(number)));
onClick("cancel", (number) => {
  if (opened.isSure) steer(byId("trial"), "stop", { trial: Number(number) });
  opened.isSure = true;
  drawTrial();
});
onClick("copy", async (_, button) => {
  const text = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  } catch {
    getSelection().selectAllChildren(text); // a page from a plain web server may not write to the clipboard
  }
});
byId("trial").addEventListener("mousedown", (event) => {
  if (event.clientX < byId("trial").getBoundingClientRect().left) byId("trial").close();
});

if (sweep.served) {
  byId("add").addEventListener("click", () => openAdding(null));
  byId("stop").addEventListener("click", () => openDialog(byId("stopping")));
  byId("drain").addEventListener("click", () => steer(byId("stopping"), "stop", { drain: true }));
  byId("stop-now").addEventListener("click", () => steer(byId("stopping"), "stop", {}));
  byId("adding").addEventListener("submit", (event) => {
    event.preventDefault();
    const given = [...byId("fields").querySelectorAll("input")].filter((input) => input.value.trim());
    steer(byId("adding"), "add", Object.fromEntries(given.map((input) => [input.dataset.key, input.value.trim()])));
  });
}
