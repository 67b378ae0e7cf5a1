"""What a trial was seen to do, beyond its metrics. Doubts are drawn from it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Evidence:
    """Stored with the trial, by field name. Every field is plain JSON and has a default."""

    settings: dict[str, Any] = field(default_factory=dict)  # what the trainer reported of the sweep's parameters
    code: dict[str, str] = field(default_factory=dict)  # the git commit, and a hash of each file that the command names
