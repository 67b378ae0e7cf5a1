"""Switches that only ever move together: no variant shows that they work apart."""

import keyword
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweeps.configs.deriving.aside import Settings
from sweeps.configs.deriving.domains import distinct
from sweeps.configs.roles import role_by_name


class Switch(NamedTuple):
    """A boolean, or a precision with two values."""

    key: str
    off: Any = False
    on: Any = True

    @property
    def is_on(self) -> str:
        """As an expression."""
        plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in self.key.split("."))
        name = self.key if plain else f"${{{self.key}}}"
        return name if self.on is True else f"({name} == {self.on!r})"


class Tie(NamedTuple):
    follower: Switch
    leader: Switch
    inverse: bool

    @property
    def expression(self) -> str:
        condition = f"not {self.leader.is_on}" if self.inverse else self.leader.is_on
        _, off, on = self.follower
        return condition if on is True else f"{on!r} if {condition} else {off!r}"

    @property
    def constraint(self) -> str:
        return f"{self.follower.is_on} {'!=' if self.inverse else '=='} {self.leader.is_on}"


def ties(settings: Settings, searched: Sequence[str], candidates: Sequence[str]) -> dict[str, Tie]:
    """For each switch that follows a searched one, which."""
    leaders: dict[tuple[bool, ...], tuple[Switch, bool]] = {}
    found = {}
    for key in dict.fromkeys([*searched, *candidates]):
        values = [variant.get(key, False) for variant in settings.values()]
        if not (switch := _switch(key, values)):
            continue
        states = tuple(value == switch.on for value in values)
        if states in leaders:
            tie = Tie(switch, *leaders[states])
            if all(key in variant for variant in settings.values()) or _are_added_together(tie):
                found[key] = tie
        elif key in searched:
            leaders[states] = switch, False
            leaders[tuple(not state for state in states)] = switch, True
    return found


def _switch(key: str, values: list[Any]) -> Switch | None:
    known = distinct(values)
    if len(known) != 2 or "{" in key or "}" in key:
        return None
    if all(isinstance(value, bool) for value in known):
        return Switch(key)
    is_precision = role_by_name(key) == "amp" and all(type(value) in (str, int) for value in known)
    return Switch(key, *known) if is_precision else None


def _are_added_together(tie: Tie) -> bool:
    """A key that some variants leave out is taken to be off there only if it stands beside its leader."""
    beside = tie.follower.key.rpartition(".")[0] == tie.leader.key.rpartition(".")[0]
    return beside and not tie.inverse and tie.leader.on is True
