"""What every sampler is."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group, Params

Earlier = Sequence[tuple[Sweep, Sequence[TrialRecord]]]  # the sweeps of `warm_start`


class Sampler(ABC):
    """Reads what it needs of the past from the groups, so a continued sweep is no special case."""

    @abstractmethod
    def suggest(self, group: Group) -> Params | None:
        """The parameters of the group's next trial, or None when it has nothing left to try."""

    def neediest(self, groups: Sequence[Group]) -> Group:
        """Which of the groups whose turn it is goes first."""
        return groups[0]


def seeded(sweep: Sweep, *purpose: object) -> random.Random:
    """A generator of its own for each purpose. Without a seed the name is one, so a dry run shows the real trials."""
    seed = sweep.name if sweep.sampler.seed is None else sweep.sampler.seed
    return random.Random(repr((seed, *purpose)))
