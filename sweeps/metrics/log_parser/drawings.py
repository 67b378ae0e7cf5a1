"""Lines that are drawn again and again. Only the last drawing of each counts."""

from collections.abc import Hashable
from dataclasses import dataclass

from sweeps.metrics.health import Health
from sweeps.metrics.lines import NESTED, REDRAWN
from sweeps.metrics.log_parser.headings import Heading
from sweeps.metrics.log_parser.skeleton import slot
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.tracker import Tracker
from sweeps.metrics.log_parser.values import counter
from sweeps.metrics.vocabulary import HELD_OUT


@dataclass
class _Drawing:
    template: Template
    numbers: list[str]
    line: str
    at: float
    of: float | None
    epoch: float | None
    heading: Heading | None
    errors: int  # in the log, when it was first drawn so
    is_overlaid: bool = False  # a bar runs under it, after which it is drawn once more

    @property
    def is_complete(self) -> bool:
        return self.template.bar is None or self.at == self.of

    @property
    def reading(self) -> tuple[object, ...]:
        return self.at, self.epoch, [self.numbers[slot(one.mark)] for one in self.template.says.fields if one.is_metric]


def _key(template: Template) -> Hashable:
    if template.bar:
        return template.bar.key, template.ending == NESTED
    return (*template.says.head, *(one.key for one in template.says.fields[:1]))


class Drawings:
    def __init__(self, tracker: Tracker, health: Health) -> None:
        self._health = health
        self._tracker = tracker
        self.held: dict[Hashable, _Drawing] = {}
        self._counted: dict[Hashable, tuple[object, ...]] = {}

    def draw(self, template: Template, numbers: list[str], line: str) -> None:
        bar, key, tracker = template.bar, _key(template), self._tracker
        at = counter(numbers[bar.at]) if bar else 1
        of = None if not bar or bar.of is None else 100 if bar.of < 0 else counter(numbers[bar.of])
        epoch = self._epoch(template, numbers)
        for other, old in list(self.held.items()):
            if other != key and template.ending == NESTED:
                old.is_overlaid = True
            elif old.epoch != epoch or (at < old.at or of != old.of if other == key else self._is_over(old)):
                self._count(other)
        tracker.advance(template, numbers)
        if not template.says.fields or at == 0:
            self._counted.pop(key, None)
            return
        was_overlaid = key in self.held and self.held[key].is_overlaid and template.ending == REDRAWN
        health, last = self._health, self.held.get(key)
        new = _Drawing(template, numbers, line, at, of, epoch, tracker.router.heading, health.errors, was_overlaid)
        self.held[key] = new
        # A bar is drawn once more as its program dies. Only one that moves on after that is a sign of life.
        if last and last.reading == new.reading:
            new.errors = last.errors
        elif last and last.errors == health.errors:
            health.metric_lines += any(one.is_metric for one in template.says.fields)
        is_final = bar and bar.is_summary and any(one.phase in HELD_OUT for one in template.says.fields)
        if is_final and new.is_complete and not template.ending:
            self._count(key)

    def before(self, template: Template, numbers: list[str]) -> None:
        """An ordinary line is about to be read."""
        if template.is_blank:
            return
        epoch = self._epoch(template, numbers)
        for key, old in list(self.held.items()):
            if old.epoch == epoch and key == _key(template):
                del self.held[key]  # this line is its last drawing
            elif old.epoch != epoch or self._is_over(old):
                self._count(key)

    def close(self) -> None:
        for key in list(self.held):
            self._count(key)

    def _epoch(self, template: Template, numbers: list[str]) -> float | None:
        index = template.says.epoch
        return self._tracker.epoch if index is None or template.is_record else counter(numbers[index])

    @staticmethod
    def _is_over(drawing: _Drawing) -> bool:
        """A summary bar may be drawn once more, with the validation's results, after a callback's message."""
        bar = drawing.template.bar
        return drawing.is_complete and not drawing.is_overlaid and not (bar and bar.is_summary and drawing.of != 1)

    def _count(self, key: Hashable) -> None:
        drawing, tracker = self.held.pop(key), self._tracker
        if drawing.template.bar and drawing.template.bar.key and self._counted.get(key) == drawing.reading:
            return  # a finished bar that a message made draw itself again
        self._counted[key] = drawing.reading
        now, tracker.router.heading = tracker.router.heading, drawing.heading
        metric_lines = self._health.metric_lines
        tracker.record(drawing.template, drawing.numbers, drawing.line)
        if not (drawing.is_complete and drawing.errors == self._health.errors):
            self._health.metric_lines = metric_lines
        if now is not drawing.heading:
            tracker.router.heading = now
