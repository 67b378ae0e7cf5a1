"""`sweep predict`."""

from typing import Annotated, Any

import typer

from sweeps.core.errors import SpecError
from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def predict(
    name: Name,
    values: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="A value for each compared key.")],
    results: Results = DEFAULT_RESULTS,
    as_json: AsJson = False,
) -> None:
    """Predict the best settings and the objective at sizes that were never run."""
    from sweeps.analysis import prediction
    from sweeps.core import strict_json
    from sweeps.result import findings_of
    from sweeps.store import open_sweep
    from sweeps.ui.report.printed import print_sections
    from sweeps.ui.report.sections import prediction_sections

    texts: dict[str, Any] = {}
    for word in values:
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise SpecError(f"{word!r} is not KEY=VALUE, such as width=1024.")
        if key in texts:
            raise SpecError(f"{key!r} is given twice.")
        texts[key] = text
    findings = findings_of(open_sweep(name, results))
    predicted = prediction.predict(findings, texts)
    if as_json:
        print(strict_json.dumps(predicted.to_json(), indent=2))
    else:
        print_sections(findings, prediction_sections(findings, predicted))
