"""The order of a sweep's trials: reruns, further seeds, baselines, the search, paused leaders, then repeats."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.gains import outlook
from sweeps.search.groups import Group
from sweeps.search.pruners.auto import AutoPruner
from sweeps.search.pruners.choose import choose_pruner, why_not_prune
from sweeps.search.samplers.base import Earlier, Sampler
from sweeps.search.samplers.choose import choose_sampler
from sweeps.search.schedulers.base import Decision
from sweeps.search.schedulers.repeats import Repeats
from sweeps.search.seeds import SEED_LIMIT, Seeds

if TYPE_CHECKING:
    from sweeps.search.model.forecast import Forecast

MOST_CELLS_COUNTED = 50_000  # for the progress bar
GROUPS_A_MODEL, WITH_CURVES = 48, 5  # a model holds a bounded number of observations, and a curve is several


class Search:
    """Decides what runs, what pauses and what stops. All its state is rebuilt from `history`."""

    def __init__(
        self,
        sweep: Sweep,
        history: Sequence[TrialRecord] = (),
        sampler_factory: Callable[[], Any] | None = None,
        pruner_factory: Callable[[], Any] | None = None,
        earlier: Earlier = (),  # the sweeps of `warm_start`
    ) -> None:
        self._sweep = sweep
        self._sampler_factory = sampler_factory
        self._earlier = earlier
        self._forecasts: dict[int, Forecast] = {}
        self.notes = why_not_prune(sweep, pruner_factory)  # for the user, when the sweep starts
        self._pruner = None if self.notes else choose_pruner(sweep, pruner_factory, self._forecast)
        self._auto = self._pruner if isinstance(self._pruner, AutoPruner) else None
        self._seeds = Seeds(sweep, _search_seed(sweep, history))
        prunes = self._pruner is not None
        self._groups = [Group(sweep, at, compared, self._seeds, prunes) for at, compared in enumerate(sweep.groups())]
        self._by_key: dict[Hashable, Group] = {group.key: group for group in self._groups}
        self._repeats = Repeats(sweep, len(self._groups), self._seeds)
        self._spent = 0
        self._added = 0  # of those spent
        self._paused: set[int] = set()
        self._on_target = False
        self._interrupted: dict[int, TrialRecord] = {}
        self._baselines = [
            (baseline.variant, params, group)
            for baseline in sweep.baselines
            if (group := self._group_of(params := baseline.params | self._seeds.values(0))) and group.can_run(params)
        ]
        for record in history:
            self.on_start(record)
            if record.outcome is not None:
                self.on_end(record)

    @property
    def seed(self) -> int:
        return self._seeds.first

    @property
    def ending(self) -> str:
        """Why the search has ended, if not for want of budget or settings."""
        if any(group.gains.is_out_of_patience for group in self._groups) and not self._searching():
            return f"{self._sweep.budget.patience} trials in a row gained nothing (budget.patience)"
        return ""

    def outlook(self) -> str | None:
        """One sentence on whether more trials are likely to pay, or None while it is too early to say."""
        return outlook([group.gains for group in self._groups])

    def propose(self, affordable: int | None = None) -> Proposal | None:
        """A new trial, or a paused one to take up. `affordable` is how many whole trials a time budget still allows."""
        trials = self._sweep.budget.trials
        unspent = math.inf if trials is None else trials - self._spent
        if affordable == 0:
            return self._finish(0)
        if owed := self._rerun(unspent) or self._next_seed(unspent):
            return owed
        left = unspent
        # Time is kept back for repeats only once there is something to repeat.
        if affordable is not None and self._repeats.reserve and any(group.winner for group in self._groups):
            left = min(left, affordable - 1)  # it is only an estimate
        # The last of the time is for the best paused trials.
        if affordable is not None and affordable <= len(self._groups) and (last := self._finish(unspent)):
            return last
        left -= sum(group.runs_owed() for group in self._groups) if self._seeds.count > 1 else 0
        if not self._on_target and (explored := self._baseline(left) or self._search(left) or self._finish(unspent)):
            return explored
        return None if unspent <= 0 else self._repeats.next(self._groups) or self._leftover(unspent, left)

    def on_start(self, record: TrialRecord) -> None:
        self._spent += record.kind != "imported" and record.number not in self._paused
        self._added += record.kind == "added"
        self._paused.discard(record.number)
        if record.retry_of is not None:
            self._interrupted.pop(record.retry_of, None)
        if group := self._group_of(record.params):
            group.begin(record)

    def on_report(self, record: TrialRecord) -> Decision:
        group = self._group_of(record.params)
        if self._pruner is None or group is None or record.kind == "repeat" or not group.leads(record):
            return "continue"
        if self._auto:
            self._auto.settings = self._settings_in_all()
        # A baseline or an added trial is never stopped, but others are measured against it.
        if not self._pruner.judge(record, may_stop=record.kind == "search"):
            return "continue"
        return "pause" if self._auto and self._auto.pauses else "stop"

    def on_end(self, record: TrialRecord) -> None:
        group = self._group_of(record.params)
        (self._paused.add if record.outcome == "paused" else self._paused.discard)(record.number)
        if record.kind != "imported" and not record.costs_budget:
            self._spent -= 1
            self._added -= record.kind == "added"
            if group and (group.holds if record.kind == "search" else group.can_run)(record.params):
                self._interrupted[record.number] = record
        if group is None:
            return
        group.end(record)
        if self._pruner and record.kind != "repeat":
            self._pruner.finish(record)
        if (winner := group.winner) and winner.kind != "imported":
            self._on_target |= self._sweep.objective.is_reached_by(winner.value)

    def may_resume(self, record: TrialRecord) -> bool:
        group = self._group_of(record.params)
        return bool(self._auto and group and self._auto.may_resume(group, record))

    def planned(self) -> int | None:
        """How many trials the whole sweep is expected to cost."""
        totals = [total for total in (self._sweep.budget.trials, self._finite_total) if total is not None]
        return max(min(totals), self._spent) if totals else None

    @cached_property
    def _sampler(self) -> Sampler:
        return choose_sampler(self._sweep, self._groups, self._sampler_factory, self._forecast, self._earlier)

    def _forecast(self, group_key: Hashable) -> "Forecast":
        """Shared by the sampler and the pruner, and built only when needed, as it imports SciPy."""
        from sweeps.search.model.forecast import Forecast

        uses_curves = self._pruner is not None
        models = math.ceil(len(self._groups) / (WITH_CURVES if uses_curves else GROUPS_A_MODEL))
        which = self._by_key[group_key].index * models // len(self._groups)
        if which not in self._forecasts:
            neighbours = [group for group in self._groups if group.index * models // len(self._groups) == which]
            self._forecasts[which] = Forecast(neighbours, uses_curves, self._earlier)
        return self._forecasts[which]

    @cached_property
    def _finite_total(self) -> int | None:
        repeats_nothing = self._sampler_factory is None and self._sweep.sampler.kind in ("auto", "grid")
        if not (repeats_nothing and all(p.grid() for group in self._groups[:1] for p in group.free.values())):
            return None
        most = min(self._sweep.budget.trials or MOST_CELLS_COUNTED, MOST_CELLS_COUNTED)
        cells = ((group, cell) for group in self._groups for cell in group.cells() if group.is_new(cell))
        untried = [group for group, _ in itertools.islice(cells, most)]
        if len(untried) == most:
            return None
        searching, repeats = set(untried), self._repeats
        owed = sum(g.runs_owed() + (repeats.reserve if g in searching else repeats.owed(g)) for g in self._groups)
        return self._spent + len(self._interrupted) + len(untried) * self._seeds.count + owed

    def _settings_in_all(self) -> float:
        """How many settings each group can try."""
        return (self.planned() or math.inf) / len(self._groups) / self._seeds.count

    def _group_of(self, params: dict[str, Any]) -> Group | None:
        """None for a trial whose compared values have been edited away, or that an imported run did not state."""
        return self._by_key.get(self._sweep.group_of(params))

    def _searching(self) -> list[Group]:
        return [group for group in self._groups if group.is_searching]

    def _rerun(self, unspent: float) -> Proposal | None:
        for old in self._interrupted.values():
            if unspent + self._added > 0 or old.kind == "added":  # an added trial takes no rerun's place
                return Proposal(dict(old.params), old.kind, old.seed, old.baseline, old.repeat_of, retry_of=old.number)
        return None

    def _next_seed(self, unspent: float) -> Proposal | None:
        owed = filter(None, (group.next_seed() for group in self._groups if self._seeds.count > 1))
        return next((proposal for proposal in owed if unspent > 0 or proposal.kind == "added"), None)

    def _baseline(self, left: float) -> Proposal | None:
        self._baselines = [(name, params, group) for name, params, group in self._baselines if group.is_new(params)]
        if not self._baselines:
            return None
        name, params, group = min(self._baselines, key=lambda entry: entry[2].share)
        # Every other group must still be able to come within one setting of this one.
        behind = sum(max(0, group.share - other.share) for other in self._searching())
        if self._size(left) + behind + self._repeats.reserve * len(self._groups) > left:
            return None
        return Proposal(dict(params), "baseline", self.seed, baseline=name)

    def _size(self, left: float) -> float:
        """The trials that a new setting needs. A budget too small for all the seeds of one still runs some."""
        return self._seeds.count if self._spent else max(1, min(self._seeds.count, left))

    def _search(self, left: float) -> Proposal | None:
        while searching := self._searching():
            fewest = min(group.share for group in searching)
            turn = [group for group in searching if group.share == fewest]
            if not (turn := self._repeats.leaving_room(turn, self._groups, left - self._size(left))):
                return None
            if self._auto:
                self._auto.settings = self._settings_in_all()
                for group in turn:
                    if resumed := self._auto.take_up(group, is_closing=False):
                        return resumed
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
        if params is None:
            return None
        return Proposal(params, "search", self.seed, stop_at=self._auto.first_stop(group) if self._auto else None)

    def _finish(self, unspent: float) -> Proposal | None:
        """No new setting can start, so paused trials go on for as long as one may win."""
        if self._auto is None or self._on_target or (self._seeds.count > 1 and unspent < self._seeds.count - 1):
            return None
        return next(filter(None, (self._auto.take_up(group, is_closing=True) for group in self._groups)), None)

    def _leftover(self, unspent: float, left: float) -> Proposal | None:
        """Spends the last few trials of a budget: too few to find another winner and repeat it too."""
        searching = self._searching()
        if self._on_target or left < unspent or not searching or any(group.running for group in self._groups):
            return None
        group = min(searching, key=lambda group: group.total)
        if group.finalists():
            return self._repeats.next_in(group) if self._sweep.repeats else None
        return None if unspent < self._seeds.count else self._draw(group) or self._leftover(unspent, left)


def _search_seed(sweep: Sweep, history: Sequence[TrialRecord]) -> int:
    """The seed of each setting's first run. It outlives a change of sampler, so that results stay comparable."""
    earlier = (record.seed for record in history if record.kind in ("baseline", "search"))
    return next(earlier, (sweep.sampler.seed or 0) % SEED_LIMIT)
