"""The context in which a line is read: the epoch and the step."""

import operator
from typing import Any

from sweeps.metrics.log_parser.recording import Recorder
from sweeps.metrics.log_parser.routing import Router
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.tracks import JOINED, Moment, Shape, Track, goes_on
from sweeps.metrics.log_parser.values import counter
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.vocabulary import CLOSING_WORDS, HELD_OUT


class Tracker:
    def __init__(self, state: ParseState, source: str) -> None:
        self._state = state
        self._recorder = Recorder(state, source)
        self.router = Router(state.warn)
        self.epoch: float | None = None
        self.step: float | None = None
        self.run_announced_at: float | None = None  # the epoch in which a line last spoke of a new run or fold
        self.fold_announced_at: float | None = None  # likewise, of a fold or another model
        self._is_unannounced_restart = False
        self._epochs: str | None = None  # the 10 of `Epoch 3/10`

    def advance(self, template: Template, numbers: list[str]) -> None:
        """Takes the counters and the phase of a line that has no values to record, or not yet."""
        says, router = template.says, self.router
        if says.epoch is not None and not template.is_record:
            router.has_epoch_headings |= not says.fields and not template.bar and CLOSING_WORDS.isdisjoint(says.head)
            epoch = counter(numbers[says.epoch])
            if self.epoch is not None and epoch > self.epoch:
                router.heading = None
            elif self.epoch is None and router.heading and router.heading.phase in HELD_OUT and not says.fields:
                router.heading = None  # it was about loading the data
            self._set_epoch(epoch, template, numbers)
        if says.step is not None and says.step_kind in ("step", "global") and not template.is_record:
            self.step = counter(numbers[says.step])
        if template.heading:
            router.open(template.heading)

    def _set_epoch(self, epoch: float, template: Template, numbers: list[str]) -> None:
        epochs = self._epochs if template.says.epochs is None else numbers[template.says.epochs]
        if self.epoch is None:
            if not template.bar and template.says.step is None:
                self._place_earlier_lines(epoch, template)
        elif epoch < self.epoch or (epoch == self.epoch and self._epochs not in (None, epochs)):  # `3/3`, then `3/6`
            self._recorder.begin_stage(self.fold_announced_at == self.epoch or template.speaks_of_a_fold)
            self._is_unannounced_restart = self.run_announced_at != self.epoch and not template.speaks_of_a_run
        self.epoch, self._epochs = epoch, epochs

    def _place_earlier_lines(self, epoch: float, template: Template) -> None:
        """If the first mention of an epoch closes it, the lines so far belong to it, and their kind always leads."""
        is_closing = not CLOSING_WORDS.isdisjoint(template.says.head)
        if epoch not in (0, 1) or not (is_closing or template.says.fields):
            return
        for track in self.router.tracks():
            if track.lines > (not is_closing):
                track.epoch_offset = 1
                self._state.first_epochs |= {entry.name: epoch for entry in track.entries.values() if entry}

    def record(self, template: Template, numbers: list[str], line: str) -> None:
        """Runs for every line of metrics, so the common case is written out."""
        says = template.says
        note = template.shape or self.router.note(template, self.epoch is not None)
        if note is None:
            return
        epoch, step = self.epoch, None
        if says.epoch is not None:
            epoch = counter(numbers[says.epoch])
        if says.step is not None:
            step = counter(numbers[says.step])
        elif says.epoch is None:
            step = self.step
        moment = (-1 if epoch is None else epoch, -1 if step is None else step)
        track, router = note.shape.home, self.router
        if router.heading or says.selector or not note.is_simple or (router.leader and note.is_follower):
            track = router.choose(note, template, numbers, moment)
        if not says.is_counted and router.leader and router.leader.moment > track.led_at:
            if moment == track.moment and router.leader.batch_phase not in HELD_OUT:
                track.lookalikes = 0  # training went on between the two
            track.led_at = router.leader.moment
            track.recent.clear()  # after another batch, the same value is no repeat by another rank
        if not note.is_follower:
            router.leader = track if note.is_within_epoch else None
            if router.heading and router.heading.phase == "train" and note.is_within_epoch:
                router.heading = None if track.batch_phase in HELD_OUT else router.heading
        if not template.is_record:
            if epoch is not None and (epoch != self.epoch or (says.epochs and numbers[says.epochs] != self._epochs)):
                self._set_epoch(epoch, template, numbers)
            if says.step is not None and not note.is_within_epoch:
                self.step = step
        if moment[0] < track.moment[0] and track is note.shape.home:
            track = self._after_restart(note.shape, template, numbers, moment)
        if note.is_within_epoch and track.after_step != self.step and track.batch_phase in HELD_OUT:
            track.after_step = self.step
            track.recent.clear()  # after more training, the same value is no repeat by another rank
        if track.epoch_offset and says.epoch is None and epoch is not None:
            epoch += track.epoch_offset
        if says.rank is None or self._recorder.is_leading_rank(track, template, numbers, line, epoch, step):
            self._recorder.emit(track, template, numbers, line, epoch, step)

    def record_run(self, template: Template, rows: list[tuple[str, ...]]) -> bool:
        """Does what `record` would for more lines like the one just recorded, a column at a time.

        Returns False, having done nothing, unless they plainly go on from it.
        """
        says, note = template.says, template.shape
        if note is None or template.constants or template.is_record or not self.router.is_settled(note, template):
            return False
        shape, track = note.shape, note.shape.home
        plan = track.plans.get(template)
        if not plan or plan.computed or track.epoch_offset or says.rank is not None:
            return False
        columns, count = list(zip(*rows, strict=True)), len(rows)
        try:
            epochs: list[Any] = [self.epoch] * count if says.epoch is None else _counters(columns[says.epoch])
            steps: list[Any] = [self.step if says.epoch is None else None] * count
            steps = steps if says.step is None else _counters(columns[says.step])
            values = [list(map(float, columns[index])) for _, index in plan.plain]
        except ValueError:
            return False
        moments = list(zip(*([-1] * count if c[0] is None else c for c in (epochs, steps)), strict=True))
        is_new = all(map(operator.lt, [track.moment, *moments], moments)) or moments[-1] == (-1, -1)
        totals = set(columns[says.total]) if says.total is not None else set()
        is_same_pass = note.is_simple or {*map(counter, totals)} <= {shape.total, *shape.totals}
        if not (is_new and is_same_pass) or any(loss.streak for loss, _ in plan.losses):
            return False
        self._state.add_run([name for name, _ in plan.plain], values, epochs, steps)
        self._state.health.metric_lines += count * plan.is_metric
        if not note.is_simple and moments[-1][0] >= 0:
            first = epochs.index(epochs[-1])
            self.router.pass_number(shape, template, list(rows[first]), moments[first])
            self.router.pass_number(shape, template, list(rows[-1]), moments[-1])
        self.epoch, self.step = epochs[-1], self.step if says.step is None or note.is_within_epoch else steps[-1]
        track.moment, track.lines, track.is_varied = moments[-1], track.lines + count, False
        track.lines_before = track.lines - 1
        track.rows += [(template, list(row)) for row in (rows if says.keyed else rows[-1:])]
        track.recent += [(moment, template, list(row)) for moment, row in zip(moments[-8:], rows[-8:], strict=True)]
        return True

    def _after_restart(self, shape: Shape, template: Template, numbers: list[str], moment: Moment) -> Track:
        """Epochs that start again with no word of a new run or fold are a later stage of the same series."""
        home = shape.home
        is_from_the_start = moment[0] <= 1 and moment[0] + 2 <= home.moment[0] and template.says.rank is None
        if not (is_from_the_start and self._is_unannounced_restart) or home.has_said(template, numbers, moment):
            return home
        if any(map(self._state.catalog.is_asked_apart, filter(None, home.entries.values()))):
            return self.router.start_again(shape)
        home.restarted_after = home.lines
        if not goes_on(home, template, numbers):
            self._state.warn(JOINED.format(home.names))
        return home

    def close(self) -> None:
        for track in self.router.tracks():
            if track.waiting:
                self._recorder.adopt(track, min(track.waiting))
            is_extra = track.is_varied and not track.was_varied and track.lines_before > 1
            is_extra |= track.restarted_after == track.lines - 1
            if is_extra and not (track.signature.part or track.ends_as_it_once_was):
                for entry in filter(None, track.entries.values()):
                    entry.has_encore = True


def _counters(column: tuple[str, ...]) -> list[float]:
    try:
        return list(map(int, column))
    except ValueError:
        return list(map(counter, column))
