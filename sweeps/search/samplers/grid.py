"""Every cell once."""

from collections.abc import Iterator

from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler


class GridSampler(Sampler):
    """Cells are known by their values, not their places, so editing the space neither skips nor repeats one."""

    def __init__(self) -> None:
        self._cells: dict[Group, Iterator[Params]] = {}

    def suggest(self, group: Group) -> Params | None:
        if group not in self._cells:
            self._cells[group] = group.cells()
        return next(filter(group.is_new, self._cells[group]), None)
