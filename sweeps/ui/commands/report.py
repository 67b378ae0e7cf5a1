import sys

from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def report(name: Name, results: Results = DEFAULT_RESULTS, as_json: AsJson = False) -> None:
    """Show what a sweep found, and write it to report.html in the sweep's folder."""
    from sweeps.core import strict_json
    from sweeps.result import findings_of
    from sweeps.store import open_sweep
    from sweeps.store.lock import is_locked
    from sweeps.ui.report import write_html
    from sweeps.ui.report.printed import print_full
    from sweeps.ui.terminal import warn

    stored = open_sweep(name, results)
    findings = findings_of(stored)
    if as_json:
        print(strict_json.dumps(findings.to_json(), indent=2))
    else:
        print_full(findings)
    try:
        path = write_html(stored, findings)
        if stored.running and not is_locked(stored.folder):  # it ended meanwhile, perhaps before there was a page
            write_html(open_sweep(stored.folder))
        print(f"wrote {path}", file=sys.stderr)
    except OSError as error:  # someone else's results can still be read
        warn(f"cannot write the page in {stored.folder}: {error.strerror}")
