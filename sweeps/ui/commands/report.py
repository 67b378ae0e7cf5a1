import sys

from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def report(name: Name, results: Results = DEFAULT_RESULTS, as_json: AsJson = False) -> None:
    """Show what a sweep found, and write it to report.html in the sweep's folder."""
    from sweeps.analysis.findings import Findings
    from sweeps.core import strict_json
    from sweeps.store import open_sweep
    from sweeps.ui.report import write_html
    from sweeps.ui.report.printed import print_full
    from sweeps.ui.terminal import warn

    stored = open_sweep(name, results)
    findings = Findings(stored.sweep, stored.records, stored.running)
    if as_json:
        print(strict_json.dumps(findings.to_json(), indent=2))
    else:
        print_full(findings)
    try:
        print(f"wrote {write_html(stored, findings)}", file=sys.stderr)
    except OSError as error:  # someone else's results can still be read
        warn(f"cannot write the page in {stored.folder}: {error.strerror}")
