"""The order of a sweep's trials: reruns, baselines, the search, then repeats."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search import shares
from sweeps.search.groups import Group
from sweeps.search.pruners.choose import choose_pruner
from sweeps.search.samplers.choose import choose_sampler
from sweeps.search.schedulers.base import Decision

MOST_CELLS_COUNTED = 50_000  # for the progress bar
SEED_LIMIT = 2**31  # every framework takes a seed below this


class Search:
    """Decides what runs and what stops. All its state is rebuilt from `history`."""

    def __init__(
        self,
        sweep: Sweep,
        history: Sequence[TrialRecord] = (),
        sampler_factory: Callable[[], Any] | None = None,
        pruner_factory: Callable[[], Any] | None = None,
        earlier: Sequence[tuple[Sweep, Sequence[TrialRecord]]] = (),  # the sweeps of `warm_start`
    ) -> None:
        self._sweep = sweep
        self._groups = [Group(sweep, index, compared) for index, compared in enumerate(sweep.groups())]
        self._by_key = {group.key: group for group in self._groups}
        self._pruner = choose_pruner(sweep, pruner_factory)
        self._repeats = shares.repeats_that_fit(sweep.repeats, sweep.budget.trials, len(self._groups))
        self._seed = _search_seed(sweep, history)
        self._spent = 0
        self._on_target = False
        self._interrupted: dict[int, TrialRecord] = {}
        self._baselines = [
            (baseline, group)
            for baseline in sweep.baselines
            if (group := self._group_of(baseline.params)) and group.holds(baseline.params)
        ]
        for record in history:
            self.on_start(record)
            if record.outcome is not None:
                self.on_end(record)
        self._sampler = choose_sampler(sweep, self._groups, sampler_factory)

    def propose(self, affordable: int | None = None) -> Proposal | None:
        """The next trial. `affordable` is how many more a time budget allows; it decides when repeats must begin."""
        trials = self._sweep.budget.trials
        unspent = math.inf if trials is None else trials - self._spent
        if unspent <= 0:
            return None
        if rerun := self._rerun():
            return rerun
        left = unspent
        # Time is kept back for repeats only once there is something to repeat.
        if affordable is not None and self._repeats and any(group.winner for group in self._groups):
            left = min(left, affordable - 1)  # it is only an estimate
        explored = None if self._on_target else self._baseline(left) or self._search(left)
        return explored or self._repeat() or self._leftover(unspent, left)

    def on_start(self, record: TrialRecord) -> None:
        self._spent += record.kind != "imported"
        if record.retry_of is not None:
            self._interrupted.pop(record.retry_of, None)
        if group := self._group_of(record.params):
            group.begin(record)

    @property
    def seed(self) -> int:
        return self._seed

    def may_resume(self, record: TrialRecord) -> bool:
        return False

    def on_report(self, record: TrialRecord) -> Decision:
        if self._pruner is None or record.kind == "repeat":
            return "continue"
        # A baseline is never stopped, but others are measured against it.
        return "stop" if self._pruner.judge(record) and record.kind == "search" else "continue"

    def on_end(self, record: TrialRecord) -> None:
        group = self._group_of(record.params)
        if record.kind != "imported" and not record.costs_budget:
            self._spent -= 1
            if group and (group.can_run if record.kind == "repeat" else group.holds)(record.params):
                self._interrupted[record.number] = record
        if group is None:
            return
        group.end(record)
        if self._pruner and record.kind != "repeat" and not (record.mismatch or record.superseded):
            self._pruner.finish(record)
        target = self._sweep.objective.target
        if target is not None and record.kind != "imported":
            self._on_target |= group.rank(record)[0] <= group.loss(target)

    def planned(self) -> int | None:
        """How many trials the whole sweep is expected to cost."""
        totals = [total for total in (self._sweep.budget.trials, self._finite_total) if total is not None]
        return max(min(totals), self._spent) if totals else None

    @cached_property
    def _finite_total(self) -> int | None:
        if not (self._sampler.repeats_nothing and self._sweep.space.is_finite):
            return None
        most = min(self._sweep.budget.trials or MOST_CELLS_COUNTED, MOST_CELLS_COUNTED)
        cells = ((group, cell) for group in self._groups for cell in group.cells() if group.is_new(cell))
        untried = [group for group, _ in itertools.islice(cells, most)]
        if len(untried) == most:
            return None
        searching = set(untried)
        repeats = (self._repeats if g in searching else shares.repeats_owed(g, self._repeats) for g in self._groups)
        return self._spent + len(self._interrupted) + len(untried) + sum(repeats)

    def _group_of(self, params: dict[str, Any]) -> Group | None:
        """None for a trial whose compared values have been edited away, or that an imported run did not state."""
        return self._by_key.get(self._sweep.group_of(params))

    def _rerun(self) -> Proposal | None:
        for old in self._interrupted.values():
            return Proposal(dict(old.params), old.kind, old.seed, old.baseline, old.repeat_of, retry_of=old.number)
        return None

    def _baseline(self, left: float) -> Proposal | None:
        self._baselines = [(baseline, group) for baseline, group in self._baselines if group.is_new(baseline.params)]
        if not self._baselines:
            return None
        baseline, group = min(self._baselines, key=lambda pair: pair[1].share)
        if not shares.fits_share(group, self._groups, left - self._repeats * len(self._groups)):
            return None
        return Proposal(dict(baseline.params), "baseline", self._seed, baseline=baseline.variant)

    def _search(self, left: float) -> Proposal | None:
        reserved = sum(shares.repeats_owed(group, self._repeats) for group in self._groups)
        while turn := shares.next_in_turn(self._groups):
            # One more trial may bring a new winner, so the group's whole reserve is needed again.
            turn = [g for g in turn if 1 + reserved + self._repeats - shares.repeats_owed(g, self._repeats) <= left]
            if not turn:
                return None
            if proposal := self._draw(self._first_of(turn)):
                return proposal
        return None

    def _first_of(self, turn: list[Group]) -> Group:
        if any(group.failures for group in self._groups) and not any(group.winner for group in self._groups):
            # Neighbouring groups tend to fail alike, and three crashes at the start stop the sweep.
            return turn[len(turn) // 2]
        return self._sampler.neediest(turn)

    def _draw(self, group: Group) -> Proposal | None:
        params = self._sampler.suggest(group)
        group.exhausted = params is None
        return None if params is None else Proposal(params, "search", self._seed)

    def _repeat(self) -> Proposal | None:
        ready = [group for group in self._groups if not group.running and shares.repeats_owed(group, self._repeats)]
        return self._repeat_in(max(ready, key=lambda g: shares.repeats_owed(g, self._repeats))) if ready else None

    def _repeat_in(self, group: Group) -> Proposal:
        assert group.winner is not None
        used = {self._seed, group.winner.seed, *group.repeat_seeds.get(group.winner.number, ())}
        seed = next(seed for n in itertools.count(self._seed) if (seed := n % SEED_LIMIT) not in used)
        return Proposal(dict(group.winner.params), "repeat", seed, repeat_of=group.winner.number)

    def _leftover(self, unspent: float, left: float) -> Proposal | None:
        """Spends the last few trials of a budget: too few to find another winner and repeat it too."""
        searching = [group for group in self._groups if not group.exhausted]
        if self._on_target or left < unspent or not searching or any(group.running for group in self._groups):
            return None
        group = min(searching, key=lambda group: group.total)
        return self._repeat_in(group) if group.winner else self._draw(group) or self._leftover(unspent, left)


def _search_seed(sweep: Sweep, history: Sequence[TrialRecord]) -> int:
    """The one seed of all search trials. It outlives a change of sampler, so that results stay comparable."""
    earlier = (record.seed for record in history if record.kind in ("baseline", "search"))
    return next(earlier, (sweep.sampler.seed or 0) % SEED_LIMIT)
