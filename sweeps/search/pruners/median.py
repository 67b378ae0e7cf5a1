"""`pruner: median`: stop a trial whose best value so far is worse than the median of the complete trials."""

import math

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.base import Peers, Pruner
from sweeps.search.pruners.progress import Standing, TrialProgress

STARTUP_TRIALS = 5  # Optuna's default


class MedianPruner(Pruner):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._complete = Peers()

    def on_end(self, track: TrialProgress, record: TrialRecord) -> None:
        if record.outcome == "complete":
            for standing in track.standings:
                self._complete.add(track, standing.rung, standing.value)

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        if not passed:
            return False
        standing = passed[-1]
        peers = self._complete.at(track, standing.rung)
        if len(peers) < STARTUP_TRIALS:
            return False
        median = (peers[len(peers) // 2] + peers[(len(peers) - 1) // 2]) / 2
        # A good past does not excuse a trial that has turned NaN.
        return standing.best > median or standing.recent == math.inf
