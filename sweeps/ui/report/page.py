"""The report as one HTML page that needs no network. The saved file and the served page are both made here."""

import secrets
import time
from collections.abc import Collection
from datetime import datetime
from importlib.resources import files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sweeps.analysis.cells import label, spelled
from sweeps.analysis.findings import Findings
from sweeps.controller.reporter import status_of
from sweeps.controller.status import Status
from sweeps.core import strict_json
from sweeps.store import StoredSweep
from sweeps.ui.report import plots, sections
from sweeps.ui.report.blocks import CodeBlock, Table
from sweeps.ui.report.winners import paste_sections
from sweeps.ui.terminal import duration, show
from sweeps.ui.trial_text import described
from sweeps.ui.web.trials import TrialViews, most_telling, place

_SCRIPTS = ("key.js", "common.js", "figures.js", "curves.js", "parallel.js", "table.js", "dialogs.js", "page.js")
_MAX_CAUSES = 40
_LOG_BYTES = 1500  # under a cause

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("sweeps.ui.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"show": show, "duration": duration, "spelled": spelled, "described": described, "place": place}
_templates.filters["date"] = lambda at: datetime.fromtimestamp(at).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
_templates.tests |= {
    "table": lambda block: isinstance(block, Table),
    "code": lambda block: isinstance(block, CodeBlock),
}


def render_page(stored: StoredSweep, findings: Findings) -> str:
    """The saved page. Its size has a bound, however long the sweep."""
    views, kept = TrialViews(stored), most_telling(findings)
    state = {
        **status_update(stored, Status.saved(stored.folder) or status_of(stored), views),
        "columns": views.columns(),
        "rows": [views.row(record) for record in kept],
        "details": views.saved_details(kept, series_of(stored)),
        "findings": findings_update(stored, findings, views, {record.number for record in kept}),
    }
    return whole_page(stored, state)


def whole_page(stored: StoredSweep, state: dict[str, Any], dashboard: str | None = None) -> str:
    """`state` is the first update. `dashboard` is the address of the Optuna dashboard beside a served page."""
    parts = {"status": state["status"], **state["findings"]["parts"]}
    data = {**state, "status": None, "findings": state["findings"] | {"parts": {}}}
    return render(
        "page.html",
        name=stored.name,
        parts=parts,
        now=state["now"],
        dashboard=dashboard,
        nonce=secrets.token_hex(16),
        data=strict_json.dumps(data | {"name": stored.name, "served": bool(dashboard)}).replace("<", "\\u003c"),
        scripts=[get_plotlyjs(), "\n".join(map(static, _SCRIPTS))],
    )


def status_update(stored: StoredSweep, status: Status, views: TrialViews) -> dict[str, Any]:
    """What changes from second to second."""
    now = time.time()
    running = [record for record in stored.records if record.outcome is None]
    running.sort(key=lambda record: (record.started_at is None, record.node, [(len(d), d) for d in record.devices]))
    state = "stopping" if status.stopping and status.state == "running" else status.state
    html = render("status.html", stored=stored, status=status, state=state, running=running, now=now, hide=views.hide)
    return {"now": now, "state": state, "status": html, "total": len(stored.records), "series": series_of(stored)}


def findings_update(
    stored: StoredSweep, findings: Findings, views: TrialViews, kept: Collection[int] | None = None
) -> dict[str, Any]:
    """What changes when a trial ends. `kept` are the trials on the page, if it lacks some."""
    figures, failures = views.hide_all(plots.figures(findings)), findings.failures[:_MAX_CAUSES]
    context = {
        "findings": findings,
        "sections": sections,
        "figures": figures,
        "failures": failures,
        "paste": paste_sections(stored, findings.best),
        "hide": views.hide,
        "readable": views.readable,
        "last_lines": lambda record: views.log(record, _LOG_BYTES)["text"].strip("\n"),
    }
    winners = findings.best[: plots.MAX_GROUPS]
    return {
        "parts": {name: render(f"{name}.html", **context) for name in ("answer", "analysis")},
        "figures": figures,
        "ended": sum(record.outcome is not None for record in stored.records),
        "best": findings.chosen and findings.chosen.trial,
        "winners": [best.trial for best in findings.best if kept is None or best.trial in kept],
        "featured": [[best.trial, views.hide(label(best.group))] for best in winners],
        "leaders": [one.record.number for one in findings.chosen.standings[:4]] if findings.chosen else [],
        "own": findings.chosen and findings.chosen.baseline and findings.chosen.baseline.number,
        "causes": [[number for number in one.trials if kept is None or number in kept] for one in failures],
    }


def series_of(stored: StoredSweep) -> str:
    return stored.series or stored.sweep.objective.metric


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(static=static, **context)


def static(name: str) -> str:
    return files("sweeps.ui.web").joinpath("static", name).read_text(encoding="utf-8")
