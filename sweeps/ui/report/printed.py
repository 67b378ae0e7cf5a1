"""The report in a terminal."""

from collections.abc import Iterable

from rich.text import Text

from sweeps.analysis.cells import escaped
from sweeps.analysis.findings import Findings
from sweeps.ui.report import sections
from sweeps.ui.report.blocks import CodeBlock, ReportSection, Table
from sweeps.ui.terminal import console, printable, table


def print_short(findings: Findings) -> None:
    parts = [
        sections.recommendation_section(findings),
        sections.best_section(findings),
        sections.scaling_section(findings, brief=True),
        sections.effects_section(findings, brief=True),
        sections.warnings_section(findings),
    ]
    print_sections(findings, parts)


def print_full(findings: Findings) -> None:
    parts = [
        sections.recommendation_section,
        sections.best_section,
        sections.scaling_section,
        sections.effects_section,
        sections.speed_section,
        sections.importance_section,
        sections.failures_section,
        sections.cost_section,
        sections.warnings_section,
    ]
    print_sections(findings, [part(findings) for part in parts])


def print_sections(findings: Findings, parts: Iterable[ReportSection | None]) -> None:
    out = console()
    out.print(printable(f"{findings.sweep.name}: {sections.headline(findings)}"), soft_wrap=True)
    for section in filter(None, [sections.doubts_section(findings), *parts]):
        out.print(Text(f"\n{printable(section.title)}", style="bold"), soft_wrap=True)
        for block in section.blocks:
            if isinstance(block, Table):
                out.print(table([printable(title) for title in block.header], block.rows))
            elif isinstance(block, CodeBlock):
                # To be pasted, so never wrapped or restyled.
                print("\n".join(map(escaped, block.text.rstrip("\n").split("\n"))), end="\n\n")
            else:
                out.print(printable(block), soft_wrap=True)
