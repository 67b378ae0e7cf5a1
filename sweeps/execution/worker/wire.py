"""Jobs, events and stops as one line of versioned JSON each, for back ends that talk through files."""

import functools
import json
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from sweeps.core.events import Finished, Notice, Progress, Started
from sweeps.core.job import Job
from sweeps.execution.worker.link import ExpectOutput, Stop

# A new field with a default needs no new version: readers skip the fields that they do not know.
VERSION = 1
_TYPES = {kind.__name__: kind for kind in (Job, Started, Progress, Finished, Notice, Stop, ExpectOutput)}
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def to_json(message: Any) -> str:
    """NaN and the infinities are spelt as Python's `json` spells them."""
    fields = _adapter(type(message)).dump_python(message, warnings=False)
    return json.dumps({"version": VERSION, "type": type(message).__name__, "fields": fields})


def from_json(line: str | bytes) -> Any:
    """Raises ValueError for anything that `to_json` of this version did not write, such as a torn line."""
    match json.loads(line):
        case {"version": version} if version != VERSION:
            raise ValueError(f"it was written by another version of sweep (format {version}, not {VERSION})")
        case {"type": str(name), "fields": fields} if name in _TYPES:
            return _adapter(_TYPES[name]).validate_python(fields)
    raise ValueError("it is neither a job nor an event")
