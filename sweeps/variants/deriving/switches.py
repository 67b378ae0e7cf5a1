"""Switches that only ever move together: no variant shows that they work apart."""

import keyword
from collections.abc import Sequence
from typing import NamedTuple

from sweeps.variants.deriving.aside import Settings


class Tie(NamedTuple):
    leader: str
    inverse: bool

    @property
    def expression(self) -> str:
        return f"not {self.leader}" if self.inverse else self.leader


def ties(settings: Settings, searched: Sequence[str], candidates: Sequence[str]) -> dict[str, Tie]:
    """For each switch that follows a searched one, which."""
    leaders: dict[tuple[bool, ...], Tie] = {}
    found = {}
    for key in dict.fromkeys([*searched, *candidates]):
        states = [values.get(key, False) for values in settings.values()]
        if not all(isinstance(state, bool) for state in states) or len(set(states)) < 2 or not _fits_expression(key):
            continue
        if tuple(states) in leaders:
            tie = leaders[tuple(states)]
            if all(key in values for values in settings.values()) or _are_added_together(key, tie):
                found[key] = tie
        elif key in searched:
            leaders[tuple(states)] = Tie(key, inverse=False)
            leaders[tuple(not state for state in states)] = Tie(key, inverse=True)
    return found


def _are_added_together(key: str, tie: Tie) -> bool:
    """A key that some variants leave out is taken to be off there only if it stands beside its leader."""
    return not tie.inverse and key.rpartition(".")[0] == tie.leader.rpartition(".")[0]


def _fits_expression(key: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in key.split("."))
