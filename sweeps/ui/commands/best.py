import sys

import typer

from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def best(name: Name, results: Results = DEFAULT_RESULTS, as_json: AsJson = False) -> None:
    """Show each group's winner, as a variant to paste into your config and as a command."""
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
        for doubt in findings.doubts:
            warn(printable(doubt.message))
    if as_json:
        print(strict_json.dumps([one.to_json() for one in findings.best], indent=2))
    elif findings.best:
        print_sections(findings, [sections.best_section(findings), *paste_sections(stored, findings.best)])
    if not findings.best:
        print(f"{stored.name} has no result ({sections.headline(findings)})", file=sys.stderr)
        raise typer.Exit(1)
    for warning in findings.cautions:
        warn(printable(warning))
