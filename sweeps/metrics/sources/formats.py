"""Which reader a file gets."""

import re
from pathlib import Path
from typing import Protocol

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.metrics.log_parser.log import Log
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.delimited import Delimited, looks_delimited
from sweeps.metrics.sources.tensorboard import EventFile, is_event_file

BLOCK_BYTES = 1 << 16

# In a folder, the first kind that is there is read: the others usually repeat it.
_KINDS = (("*tfevents*",), ("*.csv", "*.tsv"), ("*.jsonl", "*.ndjson"), ("*.log", "*.out", "*log*.txt", OUTPUT_FILE))


class Format(Protocol):
    def feed(self, data: bytes) -> None: ...

    def close(self) -> None: ...


def open_format(name: Path, start: bytes, state: ParseState) -> Format:
    """`name` is relative to the folder or glob that found the file; `start` is its first bytes."""
    if "tfevents" in name.name or is_event_file(start):
        return EventFile(state, name)
    if name.suffix.lower() in (".csv", ".tsv") or looks_delimited(start, state.encoding):
        return Delimited(state, name)
    return Log(state, str(name))


def _naming_order(file: Path) -> tuple[bool, int, Path]:
    """The first file gets the plain names. `add_hparams` repeats last values in a subfolder named after the time."""
    return bool(re.fullmatch(r"\d{9,}\.\d+", file.parent.name)), len(file.parts), file


def metric_files_in(folder: Path, every_kind: bool = False) -> list[Path]:
    found: list[Path] = []
    for globs in _KINDS:
        files = {file for glob in globs for file in folder.rglob(glob) if file.is_file()}
        found += sorted((file for file in files if file.name != METRICS_FILE), key=_naming_order)
        if found and not every_kind:
            break
    return found
