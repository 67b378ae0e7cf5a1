"""Evidence that a winner may be an artefact."""

from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep


@dataclass(frozen=True)
class Doubt:
    kind: str
    message: str  # what was seen, and what to do
    trials: tuple[int, ...] = ()


def find_doubts(sweep: Sweep, records: Sequence[TrialRecord], finished: bool) -> list[Doubt]:
    """`finished` says that the search is over, so that what only its end can show counts too."""
    return []
