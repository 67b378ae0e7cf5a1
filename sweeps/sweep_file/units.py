"""Durations and sizes, which always carry a unit."""

import re
from contextlib import suppress
from typing import Any

from pydantic import ByteSize, TypeAdapter, ValidationError

from sweeps.core.errors import SpecError

_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d{1,15}(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"


def parse_duration(text: Any) -> float:
    """Seconds in `90s`, `1.5h` or `1h30m`."""
    written = str(text).strip().lower()
    parts = re.findall(_AMOUNT, written) if re.fullmatch(f"(?:{_AMOUNT})+", written) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise SpecError(f"{text!r} is not a duration: give it a unit, as in 90s, 30m, 12h, 2d or 1h30m")
    seconds = float(sum(float(amount) * _SECONDS[unit] for amount, unit in parts))
    if seconds == 0:
        raise SpecError(f"a duration must be longer than {text}; leave it out for no limit")
    return seconds


def parse_size(text: Any) -> int:
    """Bytes in `500MB`, `500M` or `2 GiB`."""
    if match := re.fullmatch(_AMOUNT, re.sub(r"(?<=[kmgtp])$", "b", str(text).strip().lower())):
        with suppress(ValidationError):  # the unit alone, since pydantic would cut 8.2MB to 8,199,999 bytes
            return round(float(match[1]) * TypeAdapter(ByteSize).validate_python(f"1{match[2]}"))
    raise SpecError(f"{text!r} is not a size: give it a unit, as in 500MB, 2GB or 1GiB")
