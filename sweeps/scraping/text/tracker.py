"""The context in which a line is read: the epoch, the step and the phase."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from sweeps.scraping.findings import Findings
from sweeps.scraping.observations import Observation
from sweeps.scraping.text.headings import Heading
from sweeps.scraping.text.skeleton import MARK, slot
from sweeps.scraping.text.templates import Template
from sweeps.scraping.text.tracks import Moment, Namer, Shape, Signature, Track, signature_of
from sweeps.scraping.text.values import computed, counter, number
from sweeps.scraping.vocabulary import CLOSING_WORDS, HELD_OUT, is_incidental

_MAX_TRACKS = 20_000
_MAX_PLANS = 2000
_new = tuple.__new__  # twice as fast as calling Observation


@dataclass
class _Note:
    """What the tracker keeps on a template."""

    shape: Shape
    identity: list[int]  # the slots of numbers that belong to a name
    is_within_epoch: bool
    has_own_phase: bool
    has_metric: bool
    is_simple: bool  # it always belongs to its shape's home track, unless a heading says otherwise


class Tracker:
    def __init__(self, findings: Findings, source: str) -> None:
        self._findings = findings
        self._namer = Namer(findings, source)
        self._shapes: dict[Signature, Shape] = {}
        self._tracks = 0
        self.epoch: float | None = None
        self.step: float | None = None
        self.heading: Heading | None = None
        self._under_heading: list[Track] = []  # those that have had a line since it
        self._has_epoch_headings = False

    def advance(self, template: Template, numbers: list[str]) -> None:
        """Takes the counters and the phase of a line that has no values to record, or not yet."""
        says = template.says
        if says.epoch is not None and not template.is_record:
            self._has_epoch_headings |= not says.fields and not template.bar and CLOSING_WORDS.isdisjoint(says.head)
            epoch = counter(numbers[says.epoch])
            if self.epoch is not None and epoch > self.epoch:
                self.heading = None
            self._set_epoch(epoch, template)
        if says.step is not None and says.step_kind in ("step", "global") and not template.is_record:
            self.step = counter(numbers[says.step])
        if (heading := template.heading) and heading is not self.heading:
            if heading.is_weak and not heading.phase and self.heading and not self._under_heading:
                heading = self.heading._replace(title=heading.title)  # a title under a phase's heading
            self.heading, self._under_heading = heading, []

    def _set_epoch(self, epoch: float, template: Template) -> None:
        if self.epoch is None and not template.bar and template.says.step is None:
            self._place_earlier_lines(epoch, template)
        self.epoch = epoch

    def _place_earlier_lines(self, epoch: float, template: Template) -> None:
        """If the first mention of an epoch closes it, the lines so far belong to it, and their kind always leads."""
        is_closing = not CLOSING_WORDS.isdisjoint(template.says.head)
        if epoch not in (0, 1) or not (is_closing or template.says.fields):
            return
        for shape in self._shapes.values():
            for track in (shape.home, *shape.variants.values()):
                if track.lines > (not is_closing):
                    track.epoch_offset = 1
                    self._findings.first_epochs |= {entry.name: epoch for entry in track.entries.values() if entry}

    def record(self, template: Template, numbers: list[str], line: str) -> None:
        """Runs for every line of metrics, so the common case calls nothing else."""
        says = template.says
        note = template.shape or self._note(template)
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
        track = note.shape.home
        if self.heading or not note.is_simple:
            track = self._choose(note, template, numbers, moment)
        if not template.is_record:
            if epoch != self.epoch and epoch is not None:
                self._set_epoch(epoch, template)
            if says.step is not None and not note.is_within_epoch:
                self.step = step
        if track.epoch_offset and says.epoch is None and epoch is not None:
            epoch += track.epoch_offset
        if says.rank is None or self._is_leading_rank(track, template, numbers, line, epoch, step):
            self._emit(track, template, numbers, line, epoch, step)

    def record_run(self, template: Template, rows: list[tuple[str, ...]]) -> bool:
        """Does what `record` would for more lines like the one just recorded, a column at a time.

        Returns False, having done nothing, unless they plainly go on from it.
        """
        says, note = template.says, template.shape
        if note is None or self.heading or template.constants or template.is_record or note.identity:
            return False
        shape, track = note.shape, note.shape.home
        plan = track.plans.get(template)
        if not plan or plan.computed or track.epoch_offset or says.rank is not None or shape.pass_number:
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
        is_same_pass = note.is_simple or (
            len(shape.totals) < 2 and {*map(counter, totals)} <= {shape.total, *shape.totals}
        )
        if not (is_new and is_same_pass) or any(loss.streak for loss, _ in plan.losses):
            return False
        self._findings.add_run([name for name, _ in plan.plain], values, epochs, steps)
        self._findings.health.metric_lines += count * plan.is_metric
        if not note.is_simple and moments[-1][0] >= 0:
            first = epochs.index(epochs[-1])
            self._pass(shape, template, list(rows[first]), moments[first])
            self._pass(shape, template, list(rows[-1]), moments[-1])
        self.epoch, self.step = epochs[-1], self.step if says.step is None or note.is_within_epoch else steps[-1]
        track.moment, track.lines, track.is_varied = moments[-1], track.lines + count, False
        track.recent += [(moment, template, list(row)) for moment, row in zip(moments[-8:], rows[-8:], strict=True)]
        return True

    def _emit(
        self, track: Track, template: Template, numbers: list[str], line: str, epoch: float | None, step: float | None
    ) -> None:
        moment = (-1 if epoch is None else epoch, -1 if step is None else step)
        if moment > track.moment:
            track.is_varied = False
        elif self._is_repeat(track, template, numbers, moment):
            return
        plan = track.plans.get(template)
        if plan is None:
            if len(track.plans) > _MAX_PLANS:
                track.plans.clear()
            plan = track.plans[template] = self._namer.plan(track, template, numbers, line, moment)
        track.moment = moment
        track.recent.append((moment, template, numbers))
        track.lines += 1
        findings = self._findings
        plain, others, losses, is_metric = plan
        out = findings.observations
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
                loss.see(number(numbers[index]))
        findings.health.metric_lines += is_metric

    def _is_repeat(self, track: Track, template: Template, numbers: list[str], moment: Moment) -> bool:
        """Whether another rank has just printed the same values for the same epoch and step."""
        says = template.says
        if moment == (-1, -1) or (says.step is None and (track.is_varied or template.constants)):
            return False
        values = _values(template, numbers)
        if any(then == moment and _values(*old) == values for then, *old in track.recent):  # type: ignore[arg-type]
            return True
        track.is_varied = moment == track.moment
        has_restarted = (
            moment[0] < track.moment[0] if says.epoch is not None else moment[0] < 0 and moment[1] < track.moment[1]
        )
        if has_restarted and says.is_counted and not track.signature.part:
            names = ", ".join(entry.name for entry in list(track.entries.values())[:3] if entry)
            self._findings.warn(f"the counter of {names} starts again: the runs are joined, one after another")
        return False

    def _is_leading_rank(
        self, track: Track, template: Template, numbers: list[str], line: str, epoch: float | None, step: float | None
    ) -> bool:
        """Rank 0 speaks for all. Another rank does only once it has printed twice with no word from rank 0."""
        assert template.says.rank is not None
        rank = numbers[template.says.rank].lstrip("0")
        if not rank:
            track.rank, track.waiting = rank, {}
        elif track.rank is None and rank in track.waiting:
            self._adopt(track, rank)
        elif track.rank is None:
            track.waiting[rank] = (template, numbers, line, epoch, step)
        return rank == track.rank

    def _adopt(self, track: Track, rank: str) -> None:
        first, track.rank, track.waiting = track.waiting[rank], rank, {}
        self._emit(track, *first)

    def close(self) -> None:
        for shape in self._shapes.values():
            for track in (shape.home, *shape.variants.values()):
                if track.waiting:
                    self._adopt(track, min(track.waiting))

    def _note(self, template: Template) -> _Note | None:
        says = template.says
        signature = signature_of(template, self._has_epoch_headings)
        has_own_phase = any(one.phase for one in says.fields if not is_incidental(one.label))
        if signature not in self._shapes:
            if len(self._shapes) >= _MAX_TRACKS:
                return None
            heading = None if has_own_phase or self._is_heading_spent(template) else self.heading
            if heading and heading.phase == "train" and not says.is_counted and self.epoch is None:
                heading = heading._replace(is_weak=True)  # `Training...`, then only the final accuracy
            home = Track(signature, title=self.heading.title if self.heading else "")
            if heading:
                home.phase = None if heading.is_weak else heading.phase
                home.spare_phase = heading.phase if heading.is_weak and heading.phase in HELD_OUT else None
                home.hints = (heading.title,)
            self._shapes[signature] = Shape(signature, home, heading.phase if heading else None)
        identity = [slot(mark) for one in says.fields for mark in MARK.findall(one.label + one.part)]
        is_within_epoch = signature.part in ("batch", "bar") or template.bar is not None
        has_passes = is_within_epoch or (says.step_kind == "position" and says.total is not None)
        template.shape = note = _Note(
            self._shapes[signature],
            identity,
            is_within_epoch,
            has_own_phase,
            any(one.is_metric for one in says.fields),
            not (identity or has_passes),
        )
        return note

    def _is_heading_spent(self, template: Template) -> bool:
        """After `Evaluating` and its results, a line with a counter of its own is training again."""
        return template.says.is_counted and any(
            not any(track.signature.counters)
            or not (track.phase or track.spare_phase)
            or (track.signature.part != "batch" and template.says.step is not None)
            for track in self._under_heading
        )

    def _choose(self, note: _Note, template: Template, numbers: list[str], moment: Moment) -> Track:
        shape = note.shape
        track = self._by_heading(note, template, moment) if self.heading else shape.home
        if note.identity:
            identity = tuple(numbers[index] for index in note.identity)
            track = self._variant(shape, track, (track.variant, identity))
        elif not note.is_simple and track is shape.home and (index := self._pass(shape, template, numbers, moment)):
            track = self._variant(shape, track, index)
        if self.heading and note.has_metric and track not in self._under_heading[-50:]:
            self._under_heading.append(track)
        return track

    def _variant(self, shape: Shape, like: Track, variant: Hashable) -> Track:
        if variant not in shape.variants and self._tracks < _MAX_TRACKS:
            self._tracks += 1
            shape.variants[variant] = Track(shape.signature, variant, like.phase, like.hints)
        return shape.variants.get(variant, like)

    def _by_heading(self, note: _Note, template: Template, moment: Moment) -> Track:
        shape, heading, home = note.shape, self.heading, note.shape.home
        assert heading
        is_counted = template.says.is_counted
        if is_counted and home.lines and home in self._under_heading and moment[0] > home.moment[0]:
            self.heading = None  # it headed the epoch before
            return home
        if note.has_own_phase or heading.phase in (None, shape.home_phase) or not home.lines:
            return home if is_counted else self._by_title(shape, heading.title, moment)
        back_to_training = heading.phase == "train" and shape.home_phase in HELD_OUT
        if not back_to_training and self._stays_home(note, is_counted, heading, moment):
            self.heading = heading if heading.phase == "train" else None
            return home
        track = self._variant(shape, home, heading.phase)
        track.phase = heading.phase
        if back_to_training or (is_counted and moment[0] < home.moment[0]):
            shape.variants[shape.home_phase], shape.home, shape.home_phase = home, track, heading.phase
        return track

    def _stays_home(self, note: _Note, is_counted: bool, heading: Heading, moment: Moment) -> bool:
        """Whether a known kind of line is still itself under another phase's heading, which then no longer holds."""
        shape, home = note.shape, note.shape.home
        if heading.phase == "train" and shape.home_phase is None:
            return True
        has_switched = shape.variants.get(heading.phase) in self._under_heading
        if is_counted:
            return moment > home.moment and not (note.is_within_epoch and has_switched and moment[0] == home.moment[0])
        headed_others = bool(self._under_heading) and all(track.variant is None for track in self._under_heading)
        return shape.home_phase not in HELD_OUT and headed_others and heading.phase not in shape.variants

    def _by_title(self, shape: Shape, title: str, moment: Moment) -> Track:
        """The same line again at the same moment, under another title, is about something else."""
        home, variant = shape.home, ("title", title)
        if not title or title == home.title:
            return home
        if variant not in shape.variants and not (home.lines and home.title and home.moment == moment):
            return home
        track = self._variant(shape, home, variant)
        track.hints = (title,)
        return track

    def _pass(self, shape: Shape, template: Template, numbers: list[str], moment: Moment) -> int:
        """A batch counter that starts again within an epoch is on other data."""
        says, bar = template.says, template.bar
        of = bar.of if bar else says.total
        position = counter(numbers[bar.at]) if bar else moment[1]
        total = None if of is None or of < 0 else counter(numbers[of])
        if moment[0] < 0 or shape.home.epoch_offset:
            if total is None:
                return 0
            if not any(abs(total - known) <= known / 20 for known in shape.totals):
                shape.totals.append(total)
            return min(range(len(shape.totals)), key=lambda index: abs(total - shape.totals[index]))
        if moment[0] != shape.epoch:
            shape.pass_number, shape.totals = 0, []
        elif total != shape.total and total is not None:
            shape.totals += [known for known in (shape.total, total) if known is not None and known not in shape.totals]
            shape.pass_number = shape.totals.index(total)
        elif position < shape.position and says.rank is None and not shape.totals and position <= shape.first:
            is_echo = any(_values(*old) == _values(template, numbers) for _, *old in shape.home.recent)  # type: ignore[arg-type]
            shape.pass_number += not is_echo
        if moment[0] != shape.epoch:
            shape.first = position
        shape.epoch, shape.position, shape.total = moment[0], position, total
        return shape.pass_number


def _counters(column: tuple[str, ...]) -> list[float]:
    try:
        return list(map(int, column))
    except ValueError:
        return list(map(counter, column))


def _values(template: Template, numbers: list[str]) -> list[str]:
    fields = template.says.fields
    return [numbers[slot(one.mark)] for one in [one for one in fields if not is_incidental(one.label)] or fields]
