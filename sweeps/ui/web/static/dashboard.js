"use strict";
// Added to the Optuna dashboard: a link to the report, and a reload when what the dashboard has kept no longer holds.

(() => {
  const box = document.createElement("div");
  box.style.cssText = `position: fixed; right: 16px; bottom: 16px; z-index: 2000; max-width: 330px; padding: 8px 14px;
    border-radius: 8px; background: #1e293b; color: #e2e8f0; font: 13px/1.5 system-ui, sans-serif`;
  box.innerHTML = `<a style="color: #93c5fd; font-weight: 600" href="/report/">Live report</a>
    <details><summary style="cursor: pointer">Where the two differ</summary>
    The best trial and the importances here are the report's. But each point here is one run, where the report averages
    a setting's seeds and repeats, so a lucky run may lie beyond the best trial. With several objectives, or too few
    trials for the report to rank the parameters, the front and the importances are Optuna's own.</details>`;
  document.body.append(box);

  let known = null;
  async function look() {
    const { studies } = await fetch("/report.json").then((answer) => answer.json()).catch(() => ({}));
    setTimeout(look, 2000);
    if (!studies) return;
    const study = studies[location.pathname.match(/\/studies\/(\d+)/)?.[1]];
    box.firstChild.href = study?.report ?? "/report/";
    const isNewList = !study && known?.length < studies.length;
    if (isNewList || known?.some((one, i) => one.edition !== studies[i]?.edition)) location.reload();
    known = studies;
  }
  look();
})();
