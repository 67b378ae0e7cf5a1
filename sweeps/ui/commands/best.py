import sys

import typer

from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def best(name: Name, results: Results = DEFAULT_RESULTS, as_json: AsJson = False) -> None:
    """Show each group's winner or front, as a variant to paste into your config and as a command."""
    from sweeps.core import strict_json
    from sweeps.result import findings_of
    from sweeps.store import open_sweep
    from sweeps.ui.report import sections
    from sweeps.ui.report.printed import print_sections
    from sweeps.ui.report.winners import paste_sections
    from sweeps.ui.terminal import printable, warn

    stored = open_sweep(name, results)
    findings = findings_of(stored)
    if as_json or not findings.best:
        for warning in findings.first_warnings:
            warn(printable(warning))
    if as_json:
        print(strict_json.dumps([one.to_json() for one in findings.best], indent=2))
    elif findings.best:
        parts = [sections.recommendation_section(findings, fitted=False), sections.best_section(findings)]
        print_sections(findings, [*parts, *paste_sections(stored, findings.best)])
    for warning in findings.quick_warnings:
        warn(printable(warning))
    if not findings.best:
        wanted = " that can win" if "complete" in findings.outcomes else ""
        print(printable(f"{stored.name} has no result{wanted} ({sections.headline(findings)})"), file=sys.stderr)
        raise typer.Exit(1)
