"""What `sweep trials` prints."""

import csv
import json
import re
import sys
from typing import Any

from sweeps.analysis.cells import escaped
from sweeps.core.strict_json import dumps
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import judged_metrics, metrics_of
from sweeps.store import StoredSweep
from sweeps.ui import trial_text
from sweeps.ui.terminal import console, duration, table

_JSON_FIELDS = (
    *("value", "params", "kind", "baseline", "seed", "repeat_of", "retry_of", "seconds", "metrics", "cause"),
    *("command", "variant", "folder", "gpus", "node", "devices", "usage", "source", "mismatch", "values", "pauses"),
)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def print_table(stored: StoredSweep) -> None:
    keys = list({key: None for record in stored.records for key in record.params})
    others = judged_metrics(stored.sweep)[1:]
    is_seeded = stored.sweep.seeds > 1 or stored.sweep.repeats

    def row(record: TrialRecord) -> list[Any]:
        seed = f"seed {record.seed}" if is_seeded and record.kind != "imported" else ""
        note = "; ".join(filter(None, (trial_text.role(record), seed, record.cause, record.mismatch)))
        head = [
            record.number,
            record.outcome or "running",
            record.value,
            *map(metrics_of(stored.sweep, record).get, others),
        ]
        cells = [*head, *map(record.params.get, keys), duration(record.age), note]
        return [escaped(cell) if isinstance(cell, str) else cell for cell in cells]

    metric = stored.series or stored.sweep.objective.metric
    console().print(
        table(
            list(map(escaped, ["trial", "outcome", metric, *others, *keys, "time", "note"])), map(row, stored.records)
        )
    )


def print_json(stored: StoredSweep) -> None:
    rows = [
        {"trial": record.number, "outcome": record.outcome or "running"}
        | {field: getattr(record, field) for field in _JSON_FIELDS}
        for record in stored.records
    ]
    print(dumps(rows, indent=2))


def print_csv(stored: StoredSweep) -> None:
    from sweeps.result.frames import trial_rows

    columns, rows = trial_rows(stored.sweep, stored.records)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, list | dict):
        return escaped(json.dumps(value))
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value) and not _NUMBER.fullmatch(value)) + escaped(value)
