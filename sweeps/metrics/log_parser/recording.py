"""Turns the lines of a track into observations, once each however many ranks print them."""

import math

from sweeps.metrics.log_parser.skeleton import slot
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.tracks import JOINED, Moment, Namer, Track, goes_on
from sweeps.metrics.log_parser.values import computed, number
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.vocabulary import is_loss

_MAX_PLANS = 2000
_LOOKALIKES_TO_WARN_OF = 2
_LINES_WITHOUT_REPEAT = 3
_new = tuple.__new__  # twice as fast as calling Observation


def _has_a_placeholder(template: Template, numbers: list[str]) -> bool:
    """Only the last stage of a pipeline knows the loss, and the others print -1."""
    losses = [number(numbers[slot(one.mark)]) for one in template.says.fields if is_loss(one.label)]
    return bool(losses) and all(loss < 0 and loss.is_integer() for loss in losses)


class Recorder:
    def __init__(self, state: ParseState, source: str) -> None:
        self._state = state
        self._namer = Namer(state, source)
        self._advances = 0  # how often a track has moved on from an earlier moment
        self._stage = 0  # how often the epochs have started again
        self._is_fold = False  # and whether they last did so for another model

    def begin_stage(self, is_fold: bool) -> None:
        self._stage, self._is_fold = self._stage + 1, is_fold

    def emit(
        self, track: Track, template: Template, numbers: list[str], line: str, epoch: float | None, step: float | None
    ) -> None:
        moment = (-1 if epoch is None else epoch, -1 if step is None else step)
        if moment > track.moment:
            if track.is_varied:
                self._watch_for_lookalikes(track)
            if track.is_early and track.lines > 1:  # a check before training may come once more, at the end
                track.is_early = False
                for entry in filter(None, track.entries.values()):
                    self._state.catalog.note_recurring(entry)
            self._advances += track.lines > 0
            track.is_varied, track.lines_before, track.advances = False, track.lines, self._advances
        elif self._is_repeat(track, template, numbers, moment):
            return
        plan, track.stage = track.plans.get(template), self._stage
        if plan is None:
            track.first, track.is_of_a_fold = track.first or (template, numbers), self._is_fold
            if len(track.plans) > _MAX_PLANS:
                track.plans.clear()
            track.is_early |= moment == (-1, -1)
            plan = track.plans[template] = self._namer.plan(track, template, numbers, line, moment)
        track.moment = moment
        track.recent.append((moment, template, numbers))
        track.rows.append((template, numbers))
        track.lines += 1
        state = self._state
        if track.lines == 2:
            for recurring in filter(None, track.entries.values()):
                state.catalog.note_second_line(recurring)
        plain, others, losses, is_metric, hides_nan = plan
        out = state.observations
        for name, index in plain:
            try:
                value = float(numbers[index])
            except ValueError:
                value = number(numbers[index])
            out.append(_new(Observation, (name, value, epoch, step, None)))
        for entry, field in others:
            out.append(Observation(entry.name, computed(field, numbers, entry.unit), epoch, step))
        for loss, index in losses:
            if loss.streak or template.constants:  # NaN and infinity are constants of a template
                loss.see(number(numbers[index]) or (math.nan if hides_nan else 0))
        state.health.metric_lines += is_metric

    def _watch_for_lookalikes(self, track: Track) -> None:
        """Two values at every epoch are likely two things, such as training and validation. Nothing says which."""
        count, track.was_varied = track.lines - track.lines_before, True
        if count > 3:
            self._namer.note_crowd(track, count)
        is_one_moment = not track.signature.part and isinstance(track.moment[0], int)  # a fraction is rounded
        track.lookalikes = track.lookalikes + 1 if count in (2, 3) and is_one_moment else 0
        if track.lookalikes != _LOOKALIKES_TO_WARN_OF or "episod" in track.names:  # several may end at one step
            return
        if any(plan.is_metric for plan in track.plans.values()):
            self._state.warn(
                f"{track.names}: {count} lines that look alike come at each epoch or step, and are one series. "
                "If they measure different things, use a pattern"
            )

    def _is_repeat(self, track: Track, template: Template, numbers: list[str], moment: Moment) -> bool:
        """Whether another rank has just printed the same values for the same epoch and step."""
        says = template.says
        if moment == (-1, -1) or (says.step is None and (track.is_varied or template.constants)):
            return False
        if says.step is not None and not track.lines_before and track.advances != self._advances:
            track.advances = self._advances
            track.recent.clear()  # its counter is a size, as in `eval batches 100`, and training has gone on
        # Ranks repeat each other from the start. Otherwise a line with no counter may just have the same value again.
        # So may one whose epoch is a rounded fraction.
        may_repeat = says.step is not None or (says.is_counted and isinstance(moment[0], int))
        may_repeat = may_repeat or track.has_repeats or track.lines < _LINES_WITHOUT_REPEAT
        if may_repeat and track.has_said(template, numbers, moment):
            track.has_repeats = True
            return True
        track.is_varied = moment == track.moment
        has_restarted = (
            moment[0] < track.moment[0] if says.epoch is not None else moment[0] < 0 and moment[1] < track.moment[1]
        )
        is_watched = not track.signature.part and any(plan.is_metric for plan in track.plans.values())
        if has_restarted and says.is_counted and is_watched:
            is_stage = track.stage < self._stage and not self._is_fold and goes_on(track, template, numbers)
            if not is_stage:
                self._state.warn(JOINED.format(track.names))
        return False

    def is_leading_rank(
        self, track: Track, template: Template, numbers: list[str], line: str, epoch: float | None, step: float | None
    ) -> bool:
        """Rank 0 speaks for all. Another rank does only once it has printed twice with no word from rank 0."""
        assert template.says.rank is not None
        rank = numbers[template.says.rank].lstrip("0")
        if rank != track.rank and _has_a_placeholder(template, numbers):
            self._state.warn("some ranks print a negative whole number for the loss; their lines are not read")
            return False
        if not rank:
            track.rank, track.waiting = rank, {}
        elif track.rank is None and rank in track.waiting:
            self.adopt(track, rank)
        elif track.rank is None:
            track.waiting[rank] = (template, numbers, line, epoch, step)
        return rank == track.rank

    def adopt(self, track: Track, rank: str) -> None:
        first, track.rank, track.waiting = track.waiting[rank], rank, {}
        self.emit(track, *first)
