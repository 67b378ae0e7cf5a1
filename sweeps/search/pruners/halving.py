"""`pruner: asha` and `pruner: hyperband`: at each rung, only the best third of those that reach it go on."""

import math
import zlib

from sweeps.search.pruners.base import PeerPruner
from sweeps.search.pruners.progress import Standing, TrialProgress

REDUCTION = 3
MOST_BRACKETS = 4


class AshaPruner(PeerPruner):
    """Rungs at 1, 3, 9, ... times the grace period."""

    def rung_after(self, track: TrialProgress, distance: float) -> float:
        # Without epochs to count, the rungs are the powers of three, and the grace period skips the first of them.
        rung = (self.sweep.pruner.grace if track.unit != "samples" else None) or 1
        while rung <= distance:
            rung *= REDUCTION
        return rung

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        if not passed:
            return False
        peers = self.peers_at(track, passed[-1].rung)
        return passed[-1].value > peers[max(len(peers) // REDUCTION - 1, 0)]


class HyperbandPruner(AshaPruner):
    """Several such races side by side, each judging first at a later rung, so that slow starters get a chance."""

    def bracket(self, track: TrialProgress) -> int:
        # Hyperband's allotment: a bracket that stops trials earlier gets more of them.
        sizes = [math.ceil(MOST_BRACKETS * REDUCTION**cuts / (cuts + 1)) for cuts in reversed(range(MOST_BRACKETS))]
        ticket = zlib.crc32(str(track.number).encode()) % sum(sizes)
        return next(bracket for bracket in range(MOST_BRACKETS) if ticket < sum(sizes[: bracket + 1]))

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        return len(track.standings) > self.bracket(track) and super().is_hopeless(track, passed)
