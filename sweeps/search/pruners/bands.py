"""The `early_terminate` of a W&B sweep file."""

import math

from sweeps.core.trial import TrialRecord
from sweeps.search.pruners.base import PeerPruner
from sweeps.search.pruners.progress import Standing, TrialProgress, Unit


class BandsPruner(PeerPruner):
    """Stops a trial that is worse than the best 1/eta at its latest band. Later arrivals there can still oust it."""

    def unit_for(self, record: TrialRecord) -> Unit | None:
        return "values" if record.curve else None

    def rung_after(self, track: TrialProgress, distance: float) -> float:
        return min((band for band in self.sweep.pruner.bands if band > distance), default=math.inf)

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        standing, rule = track.standings[-1], self.sweep.pruner
        peers = self.peers_at(track, standing.rung)
        cutoff = peers[min(int(len(peers) / rule.eta), len(peers) - 1)]
        return (standing.value if rule.strict else track.best) > cutoff
