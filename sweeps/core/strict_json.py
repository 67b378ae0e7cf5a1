"""JSON that every parser accepts: NaN and the infinities are the strings "nan", "inf" and "-inf"."""

import json
import math
from collections.abc import Mapping
from typing import Any


def strict(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return value


def dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(strict(value), indent=indent, allow_nan=False, default=str)
