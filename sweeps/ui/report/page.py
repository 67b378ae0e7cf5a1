"""The report as one HTML page that needs no network."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

from plotly.offline import get_plotlyjs

from sweeps.analysis.findings import Findings
from sweeps.core import strict_json
from sweeps.ui.report import plots, sections
from sweeps.ui.report.blocks import Code, ReportSection, Table
from sweeps.ui.report.winners import paste_sections
from sweeps.ui.terminal import show

if TYPE_CHECKING:
    from sweeps.store import StoredSweep

# The browser itself then refuses any request, whatever a label holds.
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
_DRAW = """
for (const holder of document.querySelectorAll(".figure")) {
  const {data, layout} = JSON.parse(holder.firstElementChild.textContent);
  Plotly.newPlot(holder, data, layout, {responsive: true, displayModeBar: false});
}
"""


def render_page(stored: "StoredSweep", findings: Findings) -> str:
    landscape, response = plots.landscape(findings), plots.response(findings)
    scaling = sections.scaling_section(findings)
    curves = plots.curves(findings)
    legend = "Bold: each group's winner. Dotted: your variant. Grey: other trials."
    body = [
        _section(sections.best_section(findings), [] if scaling else [response]),
        _section(scaling, [landscape, response]),
        _section(sections.warnings_section(findings), style="warnings"),
        _section(sections.effects_section(findings)),
        _section(ReportSection("Learning curves", [legend]) if curves else None, [curves]),
        _section(sections.speed_section(findings), [plots.front(findings)]),
        _section(sections.importance_section(findings), [plots.importance(findings)]),
        _section(sections.failures_section(findings)),
        _section(sections.cost_section(findings)),
        *map(_section, paste_sections(stored, findings.best)),
    ]
    name = escape(findings.sweep.name)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}: sweep report</title>
<style>{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<main>
<h1>{name}</h1>
<p>{escape(sections.headline(findings))}</p>
{"".join(body)}
</main>
<script>{get_plotlyjs()}</script>
<script>{_DRAW}</script>
</body>
</html>
"""


def _section(section: ReportSection | None, figures: Sequence[plots.Figure | None] = (), style: str = "") -> str:
    """The figures go before the section's first table, unless it opens with one."""
    if section is None:
        return ""
    blocks = list(map(_block, section.blocks))
    tables = [i for i, block in enumerate(section.blocks) if isinstance(block, Table)]
    if drawn := "".join(map(_figure, filter(None, figures))):
        blocks.insert(tables[0] if tables and tables[0] else len(blocks), f'<div class="figures">{drawn}</div>')
    return f'<section class="{style}">\n<h2>{escape(section.title)}</h2>\n{"".join(blocks)}</section>\n'


def _block(block: str | Table | Code) -> str:
    if isinstance(block, Code):
        return f"<pre>{escape(block.text)}</pre>\n"
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>\n"
    rows = [_row("th", block.header), *(_row("td", row) for row in block.rows)]
    return f'<div class="table"><table>\n{"".join(rows)}</table></div>\n'


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(show(cell))}</{tag}>" for cell in cells) + "</tr>\n"


def _figure(figure: plots.Figure) -> str:
    data = strict_json.dumps(figure).replace("<", "\\u003c")
    return f'<div class="figure"><script type="application/json">{data}</script></div>\n'
