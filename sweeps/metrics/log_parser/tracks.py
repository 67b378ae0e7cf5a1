"""Which lines continue which series. A shape is a kind of line; a track is its lines in one phase or pass."""

import re
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeps.metrics.catalog import SeriesEntry
from sweeps.metrics.health import Loss
from sweeps.metrics.log_parser.skeleton import MARK, restore, slot
from sweeps.metrics.log_parser.statement import Field
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.values import number, scale
from sweeps.metrics.numbers import is_reprint
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.vocabulary import (
    CLOSING_WORDS,
    HELD_OUT,
    PHASES,
    is_diagnostic,
    is_incidental,
    is_loss,
    is_metric,
    is_rate,
    is_setting,
)

Moment = tuple[float, float]  # epoch and step, with -1 for none
Row = tuple[Template, list[str]]
_CROWD = 10  # lines at one moment; fewer may be several validations in an epoch
_KEPT_ROWS = 1000
_LATER_STAGE = re.compile(r"fine.?tun|unfr[eo]+z|\bft\b")
JOINED = "the counter of {} starts again: the runs are joined, one after another"
_GAP = re.compile(r"[:=] *(?:None|null|N/A|n/a|-+)(?![^\s,;|}])")


class Signature(NamedTuple):
    head: tuple[str, ...]
    labels: frozenset[tuple[str | None, str, int]]  # phase, printed label, copy
    counters: tuple[bool, str | None]
    part: str  # batch, bar, best or nothing
    keyed: bool


def _unmarked(text: str) -> str:
    return MARK.sub("#", text)


def signature_of(template: Template, under_epoch_heading: bool) -> Signature:
    says = template.says
    labels = frozenset((one.phase, _unmarked(one.printed), one.copy) for one in says.fields if not one.is_record)
    bullet = None if template.bar else re.match(r"\s*([*>]|[=-]+>) ", template.body)
    counters = (says.epoch is not None, says.step_kind)
    return Signature(
        (*(bullet.groups() if bullet else ()), *says.head),
        labels,
        counters,
        _part(template, under_epoch_heading),
        says.keyed,
    )


def _part(template: Template, under_epoch_heading: bool) -> str:
    """Decided by the line alone, since a trial with few batches may print no line of the other kind."""
    says = template.says
    phases = {one.phase for one in says.fields if not is_incidental(one.label)}
    if template.is_record:
        return "best"
    if template.bar:
        return "" if template.bar.is_summary else "bar"
    if says.step is None or (len(phases) > 1 and not phases.isdisjoint(HELD_OUT)):
        return ""
    if says.step_kind == "global":
        return "batch" if says.has_fraction and says.epoch is not None and phases.isdisjoint(HELD_OUT) else ""
    in_epoch = says.epoch is not None or under_epoch_heading or (says.step_kind == "batch" and says.has_fraction)
    if not phases.isdisjoint(HELD_OUT):
        return (
            "batch"
            if says.step_kind == "batch"
            or (says.total is not None and (in_epoch or (says.phase and says.step_kind == "position")))
            else ""
        )
    is_summary = not CLOSING_WORDS.isdisjoint(says.head) and not (says.keyed and says.total is not None)
    return "batch" if in_epoch and not is_summary else ""


class Plan(NamedTuple):
    """How one template's numbers become observations."""

    plain: list[tuple[str, int]]  # series and slot
    computed: list[tuple[SeriesEntry, Field]]
    losses: list[tuple[Loss, int]]
    is_metric: bool
    hides_nan: bool  # its gradient is not finite, and a loss of 0 then stands for NaN


@dataclass(eq=False)
class Track:
    signature: Signature
    variant: Hashable = None
    phase: str | None = None  # from a heading
    hints: tuple[str, ...] = ()  # words for its name, should the plain one be taken
    spare_phase: str | None = None  # likewise
    title: str = ""
    has_subject: bool = False  # its title says what was measured
    selected: str | None = None  # the value of its lines' selector
    is_selective: bool = False  # lines with another value have come at the same moment
    follows: str | None = None  # the phase of the held-out batches that its first line came under
    after_step: float | None = None  # the training step that its last line followed
    moment: Moment = (-1, -1)
    led_at: Moment = (-1, -1)  # that of the last batch that it followed
    recent: deque[tuple[Moment, Template, list[str]]] = field(default_factory=lambda: deque(maxlen=8))
    first: Row | None = None
    rows: deque[Row] = field(init=False)  # the last one, or many of dicts and tables
    stage: int = 0  # the recorder's, at its last line
    is_of_a_fold: bool = False  # it began with another model
    restarted_after: int | None = None  # so many lines, when its epochs started again unannounced
    heading_phase: str | None = None  # of the heading over its first line, whatever its labels say
    is_varied: bool = False  # it has had different values at this moment
    was_varied: bool = False  # likewise, at an earlier one
    is_early: bool = False  # as its series are
    has_repeats: bool = False  # another rank or logger has repeated one of its lines
    lines: int = 0
    advances: int = 0  # the recorder's count at its last line
    lines_before: int = 0  # this moment
    lookalikes: int = 0  # moments that had two or three lines
    epoch_offset: int = 0  # 1 if its epoch is printed after it
    rank: str | None = None
    waiting: dict[str, tuple[Template, list[str], str, float | None, float | None]] = field(default_factory=dict)
    plans: dict[Template, Plan] = field(default_factory=dict)
    entries: dict[Hashable, SeriesEntry | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rows = deque(maxlen=_KEPT_ROWS if self.signature.keyed else 1)

    @property
    def names(self) -> str:
        return ", ".join(entry.name for entry in list(self.entries.values())[:3] if entry)

    @property
    def batch_phase(self) -> str | None:
        return self.phase or next((phase for phase, _, _ in self.signature.labels if phase in HELD_OUT), None)

    @property
    def ends_as_it_once_was(self) -> bool:
        """The best checkpoint, loaded and measured again."""
        rows = [_values(*row) for row in self.rows]
        return bool(rows) and rows[-1] in rows[:-1]

    def has_said(self, template: Template, numbers: list[str], moment: Moment) -> bool:
        """Whether a recent line had the same values at the same moment."""
        values = _values(template, numbers)
        return any(then == moment and _values(old, said) == values for then, old, said in self.recent)


def _values(template: Template, numbers: list[str]) -> list[str]:
    fields = template.says.fields
    return [numbers[slot(one.mark)] for one in [one for one in fields if not is_incidental(one.label)] or fields]


def _read(row: Row, one: Field) -> list[float]:
    """The row's value for this field, if it has one."""
    template, numbers = row
    return [number(numbers[slot(own.mark)]) for own in template.says.fields if own.key == one.key]


def goes_on(track: Track, template: Template, numbers: list[str]) -> bool:
    """Whether this line is nearer to the track's last than to its first. A new model would be back at the start."""
    if not track.first:
        return True
    rows = (track.first, track.rows[-1], (template, numbers))
    for one in sorted(template.says.fields, key=lambda one: (not is_loss(one.label), not one.is_metric)):
        if len(found := [value for row in rows for value in _read(row, one)]) == 3:
            first, last, new = found
            return track.lines == 1 or abs(new - last) < abs(new - first)
    return False


@dataclass(eq=False)
class Shape:
    signature: Signature
    home: Track
    home_phase: str | None  # the heading that it first came under
    variants: dict[Hashable, Track] = field(default_factory=dict)
    led_in_epoch: float | None = None  # when it last followed a line for a training batch
    # Passes through the data within one epoch:
    epoch: float | None = None
    first: float = -1
    position: float = -1
    total: float | None = None
    pass_number: int = 0
    totals: list[float] = field(default_factory=list)


class Namer:
    """Gives each field of each track its series: one that it continues, or a new one."""

    def __init__(self, state: ParseState, source: str) -> None:
        self._state = state
        self._source = source
        self._owners: dict[Hashable, list[tuple[Track, SeriesEntry]]] = {}

    def plan(self, track: Track, template: Template, numbers: list[str], line: str, moment: Moment) -> Plan:
        says = template.says
        gradients = (numbers[slot(one.mark)] for one in says.fields if is_diagnostic(one.label))
        hides_nan = any(text[-1].isalpha() for text in gradients)
        plan = Plan([], [], [], any(one.is_metric for one in says.fields), hides_nan)
        for one in says.fields:
            if (
                is_setting(one.label)
                and not (says.is_counted or says.keyed or one.is_metric or is_rate(one.label))
                and not one.unit
            ):
                continue
            key = (one.phase, restore(one.label, numbers), restore(one.part, numbers), one.copy)
            if key not in track.entries:
                track.entries[key] = self._entry(track, template, one, numbers, line, moment)
            if (entry := track.entries[key]) is None:
                continue
            if one.over or one.more or scale(one.unit, entry.unit) != 1:
                plan.computed.append((entry, one))
                continue
            plan.plain.append((entry.name, slot(one.mark)))
            per_step = says.step is not None or track.signature.part == "batch"
            if loss := self._state.health.loss(entry, per_step):
                plan.losses.append((loss, slot(one.mark)))
        return plan

    def note_crowd(self, track: Track, count: int) -> None:
        """After many lines of this track at one moment, a single one with the same label is their summary."""
        for entry in track.entries.values():
            if entry and not (entry.summary or entry.part):
                entry.is_crowded |= count > _CROWD
                for other, summary in self._owners.get((entry.phase, entry.label, "", 0), [])[:20]:
                    if other.moment == track.moment and not other.is_varied and summary.namesake:
                        self._state.catalog.note_summary(entry, summary)
                        break

    def _entry(
        self, track: Track, template: Template, one: Field, numbers: list[str], line: str, moment: Moment
    ) -> SeriesEntry | None:
        label, printed = restore(one.label, numbers), restore(one.printed, numbers)
        phase = one.phase or (None if is_rate(label) else track.phase)
        # Stored sweeps and old sweep files may hold a name that the first release gave. Asked for, it is given again.
        is_asked_for = self._state.catalog.is_asked_for
        if one.nearby_phase and is_asked_for(f"{one.nearby_phase}/{label}"):
            phase = one.nearby_phase
        kind = track.signature.part
        if (kind == "bar" and phase in HELD_OUT and len({key[0] for key in track.signature.labels}) > 1) or (
            kind == "best" and one.is_record
        ):
            kind = ""
        part = "-".join(filter(None, (restore(one.part, numbers), kind)))
        owners = self._owners.setdefault((phase, label, part, one.copy), [])
        for owner, entry in owners[-20:]:
            apart = f"{entry.local_name}/{next(filter(None, _differences(track, owner)), 2)}"
            follows_check = _is_first_check(track, owner, moment) and not is_asked_for(apart)
            is_same = follows_check or _continues(track, owner, moment) or _is_cut_short(template, owner)
            is_asked_apart = is_asked_for(apart) or self._state.catalog.is_asked_apart(entry)
            if not (is_same or is_asked_apart) and _is_next_stage(track, owner):
                is_same = True
                if not (part or goes_on(owner, template, numbers)):
                    self._state.warn(JOINED.format(owner.names))
            if is_same:
                entry.labels += [printed] * (printed not in entry.labels)
                return entry
        phase = phase or (track.spare_phase if owners and not is_incidental(label) else None)
        hints = [one.hint] if one.copy else _differences(track, owners[0][0]) if owners else []
        if owners and _closes(template, printed, *owners[0]) and not self._state.catalog.is_asked_apart(owners[0][1]):
            hints.append("final")
            if phase in HELD_OUT and track.heading_phase in (None, phase):
                self._return_to(number(numbers[slot(one.mark)]), one, *owners[0])
        origin = (self._source, track.signature, track.variant, phase, label, part, one.copy)
        new = SeriesEntry("", phase, label, self._source, line.strip()[:500], one.unit, [printed], self._state.place)
        plain = self._owners.get((phase, label, "", one.copy), [])[:1]
        new.is_later_stage = any(owner.moment[0] > moment[0] + 1 > 0 for owner, _ in plain)
        new.is_counted, new.follows = template.says.is_counted, track.follows
        new.is_stepwise = template.says.epoch is not None and template.says.step is not None
        new.is_early = moment == (-1, -1) and not template.says.is_counted
        if added := self._state.catalog.add(origin, new, part, hints):
            owners.append((track, added))
        return added

    def _return_to(self, closing: float, one: Field, curve: Track, entry: SeriesEntry) -> None:
        """A closing value that repeats an earlier one is of the checkpoint that was kept: the curve ends there."""
        values = [value for row in curve.rows for value in _read(row, one)]
        repeated = [value for value in values if is_reprint(value, closing)]
        if repeated and values[-1] not in repeated:
            epoch, step = (None if counter < 0 else counter for counter in curve.moment)
            kept = min(repeated, key=lambda value: abs(value - closing))
            self._state.observations.append(Observation(entry.name, kept, epoch, step))


def _closes(template: Template, printed: str, owner: Track, entry: SeriesEntry) -> bool:
    """Whether this is a key of the epochs' dicts, printed once more on a line of its own."""
    is_of_dicts = owner.signature.keyed and entry.is_counted and not entry.part and "{" in entry.example
    return is_of_dicts and printed in entry.labels and len(template.says.fields) == 1 and not template.says.is_counted


def _is_next_stage(track: Track, owner: Track) -> bool:
    """Whether this is the owner's line after the epochs started again, with other fields or the stage's name."""
    new, old = track.signature, owner.signature
    if track.stage == owner.stage or track.is_of_a_fold or track.spare_phase not in (None, owner.spare_phase):
        return False
    is_alike = (track.variant, new.counters) == (owner.variant, old.counters) and max(owner.moment) >= 0
    is_nested = new.labels <= old.labels or old.labels <= new.labels
    return is_alike and is_nested and (new.head == old.head or bool(_LATER_STAGE.search(" ".join(new.head))))


def _is_first_check(track: Track, owner: Track, moment: Moment) -> bool:
    """Whether the owner is this kind of line at the start, when some of its fields had nothing to report."""
    new, old = track.signature, owner.signature
    if owner.lines != 1 or track.variant != owner.variant or not old.labels <= new.labels:
        return False
    if old.labels < new.labels and any(_GAP.search(template.body) for _, template, _ in owner.recent):
        return new.head == old.head[: len(new.head)]  # the label of a gap is read as words of the line
    return new.head == old.head and max(owner.moment) == 0 < max(moment)


def _continues(track: Track, owner: Track, moment: Moment) -> bool:
    """Whether a new kind of line is an old one that gained or lost a field or a word."""
    new, old = track.signature, owner.signature
    if (
        track.variant != owner.variant
        or new.counters != old.counters
        or track.spare_phase not in (None, owner.spare_phase)
    ):
        return False
    has_advanced = moment > owner.moment
    is_nested = new.labels <= old.labels or old.labels <= new.labels
    if new.head != old.head:
        optional = set(new.head) <= set(old.head) or set(old.head) <= set(new.head)
        # A tag may change once a series is under way. Two that take turns differ from the start.
        optional |= owner.lines > 1 and new.head[:1] == old.head[:1] and moment[1] >= 0
        return optional and new.labels == old.labels and has_advanced and any(new.counters)
    if new.keyed and old.keyed:
        overlaps = 2 * len(new.labels & old.labels) >= len(new.labels | old.labels)
        return (is_nested or overlaps) and (has_advanced or not any(new.counters))
    changed = [printed for _, printed, _ in new.labels ^ old.labels]
    if has_advanced and len(new.labels & old.labels) >= max(3, len(changed)) and not any(map(is_metric, changed)):
        return True  # a remark at its end that varies
    # With no counter, a line that has more metrics may be a summary; one that only adds a diagnostic is not.
    adds_diagnostics = not any(new.counters) and bool(changed) and all(map(is_diagnostic, changed))
    return is_nested and (has_advanced or adds_diagnostics)


def _is_cut_short(template: Template, owner: Track) -> bool:
    """Whether this is the owner's line, broken off in the middle of a word."""
    body, whole = template.body.rstrip(), owner.recent[-1][1].body if owner.recent else ""
    return whole.startswith(body) and whole[len(body) - 1 : len(body) + 1].isalpha() and len(whole) > len(body)


def _differences(track: Track, owner: Track) -> list[str]:
    """Words for what sets this track apart from the one that has the plain name."""
    new, old = track.signature, owner.signature
    extra = [word for word in new.head if word not in old.head and word[0].isalpha()]
    said = [word for word in extra if word not in PHASES]
    counters = [("step" if new.counters[1] else "epoch")] if any(new.counters) and new.counters != old.counters else []
    return [*track.hints, "_".join(said[:2]), "_".join(said), *counters, *extra]
