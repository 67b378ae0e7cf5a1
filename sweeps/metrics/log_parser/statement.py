"""What one line states, whatever its spelling: fields, counters, a phase and a few identifying words."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from sweeps.metrics.catalog import split_label
from sweeps.metrics.log_parser.skeleton import MARKS, is_decimal, slot
from sweeps.metrics.vocabulary import (
    BEST_WORDS,
    HELD_OUT,
    OTHER_SPLITS,
    STOP_WORDS,
    is_counter_word,
    is_incidental,
    is_metric,
    is_rate,
    is_setting,
    phase_in,
    words,
)

_STEP_PRECEDENCE = {None: 0, "position": 1, "batch": 2, "step": 3, "global": 4}
_PATH = re.compile(r"[\w@-]{2,}(?:/[\w@.-]{2,})+")
_NUMBERED_SET = re.compile(rf"([\d{MARKS}]+)[_-](.+)")


@dataclass
class Field:
    printed: str
    phase: str | None
    label: str
    mark: str
    unit: str | None = None
    part: str = ""  # of the name; like the label, it may hold marks, as in `class 3`
    hint: str = ""  # a word to tell it from another field with its label
    copy: int = 0  # how many fields before it have its label
    over: str | None = None  # the mark of a denominator
    more: tuple[tuple[str, str], ...] = ()  # the rest of `1m 38s`, as marks and units
    nearby_phase: str | None = None  # that of the keys before it, which its own does not share

    @property
    def key(self) -> tuple[str | None, str, str, int]:
        return self.phase, self.label, self.part, self.copy

    @property
    def is_record(self) -> bool:
        """A best-so-far value."""
        return not BEST_WORDS.isdisjoint(words(self.label))

    @property
    def is_metric(self) -> bool:
        if is_metric(self.label) or is_metric(self.printed):
            return True
        return (
            is_decimal(self.mark)
            and self.phase in HELD_OUT
            and "/" not in (self.unit or "")
            and not (is_setting(self.label) or is_incidental(self.label))
        )

    @property
    def is_measured(self) -> bool:
        """A metric that is not a bare whole number, which a setting or a count could be as well."""
        return self.is_metric and bool(is_decimal(self.mark) or self.unit or self.over)


@dataclass
class Statement:
    fields: list[Field] = field(default_factory=list)
    epoch: int | None = None  # these five are slots in the line's numbers
    epochs: int | None = None
    step: int | None = None
    total: int | None = None
    rank: int | None = None
    step_kind: str | None = None  # global, step, batch, or position for a number without a label
    phase: str | None = None  # for the fields to come
    announced: str | None = None  # likewise, but named outside any label, so that clocks share it
    part: str = ""
    selector: tuple[str, int] | None = None  # the word and the slot of `horizon 3`, which may say what was measured
    head: list[str] = field(default_factory=list)
    has_fraction: bool = False  # `40/90` batches, whichever counter is the step
    has_decimal_comma: bool = False
    has_phased_path: bool = False  # a key such as `train/loss`
    keyed: bool = False  # a dict, a box or a table row
    _labels: Counter[Hashable] = field(default_factory=Counter)

    def count(self, kind: str, mark: str, total: str | None = None) -> None:
        self.has_fraction |= kind in ("position", "batch") and total is not None
        if kind == "epoch":
            if self.epoch is None:
                self.epoch, self.epochs = slot(mark), slot(total) if total else None
        elif _STEP_PRECEDENCE[kind] > _STEP_PRECEDENCE[self.step_kind]:
            self.step, self.step_kind, self.total = slot(mark), kind, (total and slot(total)) or None

    @property
    def is_counted(self) -> bool:
        return self.epoch is not None or self.step is not None

    def note(self, context: str) -> None:
        """Takes in words that are no label: they may name a phase, and before any field they identify the line."""
        said = words(context)
        if phase := phase_in(context):
            self.phase = self.announced = phase
        if not self.fields:
            self.head += [word for word in said if not (word in STOP_WORDS or is_counter_word(word))]

    def add(self, printed: str, label: str, mark: str, unit: str | None = None, hint: str = "") -> Field:
        own_phase, label = split_label(label)
        part = self.part
        if own_phase and (numbered := _NUMBERED_SET.fullmatch(label)):
            part, label = numbered.groups()
        if not label and own_phase and not self.keyed:
            label = self._implied_label(own_phase, hint)
        new = Field(printed, own_phase, label, mark, unit, part, hint)
        if own_phase is None and self.has_phased_path and _PATH.fullmatch(printed):
            # `train/loss 0.3 critic/reward 0.5`: such keys are whole
            new.nearby_phase = self.announced if is_incidental(label) else self.phase
        elif own_phase is None and not is_incidental(label):
            if self.phase == "train" and not OTHER_SPLITS.isdisjoint(words(label)):
                self.phase = None
            new.phase = self.phase
            if self._copies(new) and self.fields[-1].phase == new.phase and self.phase in HELD_OUT and not hint:
                new.phase = None  # `val_loss=0.4 loss=0.3`
        elif own_phase is None:
            new.phase = None if is_rate(label) else self.announced
        elif label and not (self.keyed or new.is_record or is_incidental(label)):
            self.phase = own_phase
        self.has_phased_path |= bool(own_phase and _PATH.fullmatch(printed))
        new.copy = self._copies(new)
        self._labels[new.key[:3]] += 1
        self.fields.append(new)
        return new

    def add_list(self, printed: str, label: str, marks: list[str]) -> None:
        """Each item is a series, numbered from 1."""
        part = self.part
        for place, mark in enumerate(marks, 1):
            self.part = f"{part}-{place}".lstrip("-")
            self.add(printed, label, mark)
        self.part = part

    def _copies(self, new: Field) -> int:
        return self._labels[new.key[:3]]

    def _implied_label(self, phase: str, hint: str) -> str:
        """The second number of `loss: train 0.3, val 0.4` is a loss too."""
        if is_metric(hint):
            return hint
        last = self.fields[-1] if self.fields else None
        if last and last.phase not in (None, phase) and phase_in(last.printed):
            return last.label
        return ""
