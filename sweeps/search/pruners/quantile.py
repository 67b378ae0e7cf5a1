"""`pruner: auto`: lenient early in a run, when ranks say little, and stricter as it goes on."""

import bisect
import math
from collections import defaultdict
from collections.abc import Hashable

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.base import PeerPruner
from sweeps.search.pruners.progress import Standing, TrialProgress

FIRST_JUDGED, LAST_JUDGED = 0.15, 0.85  # as fractions of a whole run
KEPT_FIRST, KEPT_LAST = 0.6, 0.12  # the share of its peers that a trial must be among
FEWEST_PEERS = 4
LEADERS = 2
SPARE = 1  # places of slack, since a quantile of a few peers is a poor one


class QuantilePruner(PeerPruner):
    """Peers include pruned trials: measured against survivors alone, the bar would rise until nothing passed it."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._leaders: dict[Hashable, list[tuple[float, int, dict[float, float]]]] = defaultdict(list)

    def score(self, standing: Standing) -> float:
        return standing.recent

    def on_end(self, track: TrialProgress, record: TrialRecord) -> None:
        if record.outcome == "complete" and record.value is not None:
            result = -record.value if self.sweep.objective.maximize else record.value
            leaders = self._leaders[track.group, track.unit]
            bisect.insort(leaders, (result, record.number, {s.rung: s.recent for s in track.standings}))
            del leaders[LEADERS:]

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        horizon, standing = self.horizon(track), track.standings[-1]
        if horizon is None or standing.rung < FIRST_JUDGED * horizon or track.distance > LAST_JUDGED * horizon:
            return False
        peers = self.peers_at(track, standing.rung)
        if len(peers) < FEWEST_PEERS:
            return False
        cutoff = peers[min(int(_share_kept(standing.rung / horizon) * len(peers) + SPARE), len(peers) - 1)]
        # Where the best finishers were slow starters, being as slow as they were is no fault.
        leaders = [rungs.get(standing.rung, -math.inf) for *_, rungs in self._leaders[track.group, track.unit]]
        return bool(leaders) and min(standing.recent, track.value) > max(cutoff, *leaders)


def _share_kept(fraction: float) -> float:
    along = math.log(fraction / FIRST_JUDGED) / math.log(LAST_JUDGED / FIRST_JUDGED)
    return KEPT_FIRST + (KEPT_LAST - KEPT_FIRST) * along
