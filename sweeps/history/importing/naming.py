"""Which of the user's variants an old run was of."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeps.configs import Variants

# Anything else after a variant's name may say how the run differed from it, as in `small-lr0.5`.
_RERUN = re.compile(r"[-_.](seed|run|v|version)[-_]?\d+$")
_FOLDERS_UP = 3  # VARIANT/tb_logs/events.out.tfevents.0


def variant_named(variants: Variants | None, path: Path, echoed: Mapping[str, Any]) -> str | None:
    """The variant that the run says it used, or whose name its file or a folder just above it has."""
    if variants is None:
        return None
    said = [value for key, value in echoed.items() if re.search("config|cfg|variant", key) and isinstance(value, str)]
    for name in (*said, *(Path(value).stem for value in said)):
        if name in variants.names:
            return name
    parts = path.resolve().parts[-_FOLDERS_UP:]
    for last in range(len(parts), 0, -1):
        for first in range(last):  # a variant in a subfolder has a slash in its name
            whole = "/".join(parts[first:last])
            stem = re.sub(r"(\.(log|out|txt|csv|tsv|jsonl|ndjson))?(\.gz)?$", "", whole)
            for name in (whole, stem, _RERUN.sub("", stem)):
                if name in variants.names:
                    return name
    return None
