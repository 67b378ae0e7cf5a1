"""Jobs, events and stops as one line of versioned JSON each, for back ends that talk through files."""

import contextlib
import dataclasses
import functools
import json
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from sweeps.core.events import Finished, Notice, Point, Progress, Started
from sweeps.core.job import Job
from sweeps.execution.worker.link import ExpectOutput, Stop

# A new field with a default needs no new version: readers skip the fields that they do not know.
VERSION = 1
_TYPES = {kind.__name__: kind for kind in (Job, Started, Progress, Finished, Notice, Stop, ExpectOutput)}
_hints = functools.cache(get_type_hints)


def to_json(message: Any) -> str:
    """NaN and the infinities are spelt as Python's `json` spells them."""
    return json.dumps({"version": VERSION, "type": type(message).__name__, "fields": message}, default=vars)


def from_json(line: str | bytes) -> Any:
    """Raises ValueError for anything that `to_json` of this version did not write, such as a torn line."""
    match json.loads(line):
        case {"version": version} if version != VERSION:
            raise ValueError(f"it was written by another version of sweep (format {version}, not {VERSION})")
        case {"type": str(name), "fields": fields} if name in _TYPES:
            with contextlib.suppress(TypeError, AttributeError):
                return _built(_TYPES[name], fields)
    raise ValueError("it is neither a job nor an event")


def _built(kind: Any, value: Any) -> Any:
    """Gives back the dataclasses and tuples that JSON has turned into objects and arrays."""
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{name: _built(hints[name], one) for name, one in value.items() if name in hints})
    if kind is Point:
        return Point(*value)
    if value is not None and get_origin(kind) is UnionType:
        return _built(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        return tuple(_built(get_args(kind)[0], one) for one in value)
    return value
