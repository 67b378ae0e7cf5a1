"""Walks a grid without entering the branches in which no cell is allowed."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sweeps.core.errors import SpecError
from sweeps.definition.expressions import Undefined, holds, names_in

if TYPE_CHECKING:
    from sweeps.definition.space import Space

MAX_FORBIDDEN = 200_000  # cells in a row that the constraints may forbid before a grid is refused


class GridWalk:
    def __init__(self, space: "Space", grids: Mapping[str, Any]) -> None:
        self._space, self._grids = space, list(grids.items())
        self._read = space.keys_in_expressions()
        self._forbidden = 0
        needs = space.needs()
        known_at: dict[str, int] = {}  # how many searched keys must have their values
        for key in space.order():
            own = list(grids).index(key) + 1 if key in grids else 0
            known_at[key] = max([own, *(known_at.get(name, 0) for name in needs[key])])
        self._due = {
            rule: max((known_at.get(name, 0) for name in names_in(rule)), default=0) for rule in space.constraints
        }

    def extend(self, cell: dict[str, Any], depth: int) -> Iterator[dict[str, Any]]:
        if not self._may_hold(cell, depth):
            self._forbidden += 1
            if self._forbidden > MAX_FORBIDDEN:
                raise SpecError(
                    f"the constraints forbid over {MAX_FORBIDDEN:,} cells of the grid in a row; "
                    "narrow the space, or use sampler: random with a budget"
                )
            return
        if depth == len(self._grids):
            self._forbidden = 0
            yield cell
            return
        key, grid = self._grids[depth]
        if self._space.parameters[key].when and key not in self._space.active({**cell, key: grid[0]}):
            yield from self.extend(cell, depth + 1)
            return
        for value in grid:
            found = None
            for found in self.extend({**cell, key: value}, depth + 1):
                yield found
            if found is None and key not in self._read:
                return  # its other values change nothing

    def _may_hold(self, cell: Mapping[str, Any], depth: int) -> bool:
        if depth == len(self._grids):
            return self._space.allows(cell)
        rules = [rule for rule, due in self._due.items() if due == depth]
        values = self._space.defined(cell) if rules else {}
        try:
            return all(holds(rule, values, if_inactive=True) for rule in rules)
        except Undefined:
            return False
