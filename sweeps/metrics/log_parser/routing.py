"""Which track a line belongs to, from the headings above it and the way its counters run."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import islice

from sweeps.metrics.log_parser.headings import RECAP, Heading
from sweeps.metrics.log_parser.skeleton import MARK, slot
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.tracks import Moment, Shape, Signature, Track, signature_of
from sweeps.metrics.log_parser.values import counter
from sweeps.metrics.vocabulary import HELD_OUT, is_incidental, is_loss, is_rate

_MAX_TRACKS = 20_000


@dataclass
class Note:
    """What the router keeps on a template."""

    shape: Shape
    identity: list[int]  # the slots of numbers that belong to a name
    is_within_epoch: bool
    has_own_phase: bool
    has_metric: bool
    has_loss: bool
    is_follower: bool  # it has no counter or phase of its own
    is_simple: bool  # it always belongs to its shape's home track, unless a heading says otherwise


def _is_training(template: Template) -> bool:
    """A loss beside a learning rate, and no other metric: no validation prints that."""
    fields = template.says.fields
    metrics = [one.label for one in fields if one.is_metric]
    return bool(metrics) and all(map(is_loss, metrics)) and any(is_rate(one.label) for one in fields)


class Router:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.heading: Heading | None = None
        self.has_epoch_headings = False
        self.has_restarted = False  # the program, since the last line that counted batches
        self._under_heading: list[Track] = []  # those that have had a line since it
        self._shapes: dict[Signature, Shape] = {}
        self._tracks = 0
        self.leader: Track | None = None  # of the last line with a counter or a phase, if it counted batches

    def tracks(self) -> Iterator[Track]:
        for shape in self._shapes.values():
            yield from (shape.home, *shape.variants.values())

    def open(self, heading: Heading) -> None:
        if heading is self.heading:
            return
        if heading.is_numbered and self.heading and self.heading.is_numbered and not self._under_heading:
            heading = Heading(None, is_weak=True, is_numbered=True)  # a list of the splits' sizes
        elif self.heading and not self._under_heading:
            subject = self.heading if self.heading.is_subject and not heading.is_subject else heading
            phased = self.heading if heading.is_weak and not heading.phase else heading  # a title under a phase
            heading = phased._replace(title=subject.title, is_subject=subject.is_subject)
        self.heading, self._under_heading = heading, []

    def is_settled(self, note: Note, template: Template) -> bool:
        """Whether more lines like the last, with counters that go on, would stay on their home track."""
        shape, heading, says = note.shape, self.heading, template.says
        if note.identity or (note.is_follower and self.leader) or shape.pass_number or len(shape.totals) > 1:
            return False
        if says.selector:
            return False
        if heading is None:
            return True
        agrees = note.has_own_phase or heading.phase in (None, shape.home_phase)
        return agrees and says.epoch is None and says.step is not None

    def start_again(self, shape: Shape) -> Track:
        """From now on this shape's lines are another series."""
        variant = ("again", len(shape.variants))
        shape.variants["before", len(shape.variants)] = shape.home
        shape.home = Track(shape.signature, variant)
        return shape.home

    def note(self, template: Template, is_in_epoch: bool) -> Note | None:
        says = template.says
        signature = signature_of(template, self.has_epoch_headings)
        has_own_phase = any(one.phase for one in says.fields if not is_incidental(one.label))
        if signature not in self._shapes:
            if len(self._shapes) >= _MAX_TRACKS:
                return None
            heading = None if has_own_phase or self._is_heading_spent(template) else self.heading
            if not (heading or has_own_phase) and says.is_counted and self._goes_on_training(signature):
                heading = Heading("train")
            if heading and heading.phase == "train" and not says.is_counted and not is_in_epoch:
                heading = heading._replace(is_weak=True)  # `Training...`, then only the final accuracy
            home = Track(signature, title=self.heading.title if self.heading else "")
            if heading and heading.phase in HELD_OUT and _is_training(template):
                heading = None
            if self.leader and self.leader.signature.part == "batch" and not (says.is_counted or has_own_phase):
                home.follows = self.leader.batch_phase if self.leader.batch_phase in HELD_OUT else None
            home.heading_phase = self.heading.phase if self.heading else None
            home.has_subject = bool(self.heading and self.heading.is_subject)
            if heading:
                home.phase = None if heading.is_weak else heading.phase
                home.spare_phase = heading.phase if heading.is_weak and heading.phase in HELD_OUT else None
                home.hints = (heading.title,)
            self._shapes[signature] = Shape(signature, home, heading.phase if heading else None)
        identity = [slot(mark) for one in says.fields for mark in MARK.findall(one.label + one.part)]
        is_within_epoch = signature.part in ("batch", "bar") or template.bar is not None
        has_passes = is_within_epoch or (says.step_kind == "position" and says.total is not None)
        template.shape = note = Note(
            self._shapes[signature],
            identity,
            is_within_epoch,
            has_own_phase,
            any(one.is_metric for one in says.fields),
            any(is_loss(one.label) for one in says.fields),
            not (says.is_counted or has_own_phase or template.bar),
            not (identity or has_passes),
        )
        return note

    def _goes_on_training(self, new: Signature) -> bool:
        """Whether this is a line that came under a training heading, and has gained a field."""
        return any(
            shape.home.phase == "train"
            and (old.head, old.counters) == (new.head, new.counters)
            and old.labels < new.labels
            for old, shape in islice(reversed(self._shapes.items()), 20)
        )

    def _is_heading_spent(self, template: Template) -> bool:
        """After `Evaluating` and its results, a line with a counter of its own is training again."""
        return template.says.is_counted and any(
            not any(track.signature.counters)
            or not (track.phase or track.spare_phase)
            or (track.signature.part != "batch" and template.says.step is not None)
            for track in self._under_heading
        )

    def choose(self, note: Note, template: Template, numbers: list[str], moment: Moment) -> Track:
        shape = note.shape
        track = self._by_heading(note, template, moment) if self.heading else shape.home
        if self.heading and track.phase in HELD_OUT and self._is_one_too_many(track, template, numbers, moment):
            track = self._after_held_out_line(shape, track)
        if track is shape.home and note.is_follower:
            track = self._by_leader(shape, moment)
        if selector := template.says.selector:
            track = self._by_selector(shape, track, selector[0] + numbers[selector[1]], moment)
        if note.identity:
            # The lines go to its variants, but headings are judged by whether and when it had any.
            track.lines, track.moment = track.lines + 1, moment
            identity = tuple(numbers[index] for index in note.identity)
            track = self._variant(shape, track, (track.variant, identity))
        elif (
            not note.is_simple and track is shape.home and (index := self.pass_number(shape, template, numbers, moment))
        ):
            track = self._variant(shape, track, index)
        if self.heading and note.has_metric and track not in self._under_heading[-50:]:
            self._under_heading.append(track)
        return track

    def _is_one_too_many(self, track: Track, template: Template, numbers: list[str], moment: Moment) -> bool:
        """Whether the heading has already had its line for this epoch, with other values."""
        says = template.says
        if says.epoch is None or says.step is not None or says.rank is not None or template.bar:
            return False
        return track.moment == moment and track in self._under_heading and not track.has_said(template, numbers, moment)

    def _after_held_out_line(self, shape: Shape, track: Track) -> Track:
        """After a test of the untrained model, training begins. Later on, nothing says what the line is."""
        is_baseline = track is shape.home and track.lines == 1
        reading = "another series" if is_baseline else f"{track.phase} too"
        self._warn(
            f"{track.names}: a second line like the first follows the {track.phase} heading in one epoch, "
            f"and is taken for {reading}. If that is wrong, use a pattern"
        )
        if is_baseline:
            shape.variants[shape.home_phase] = track
            shape.home, shape.home_phase, self.heading = Track(shape.signature, "train"), None, None
        return shape.home if is_baseline else track

    def _by_selector(self, shape: Shape, track: Track, value: str, moment: Moment) -> Track:
        """`horizon 3`, then `horizon 6`. The first keeps the plain name, since its number may be a trial's setting."""
        if not track.lines or (moment != track.moment and not track.is_selective):
            track.selected = value
        if value == track.selected:
            return track
        track.is_selective = True
        other = self._variant(shape, track, (track.variant, value))
        other.hints = (value,)
        return other

    def _by_leader(self, shape: Shape, moment: Moment) -> Track:
        """A line that follows training batches, and in the same epoch held-out ones, is about each in turn."""
        home, phase = shape.home, self.leader.batch_phase if self.leader else None
        if phase in HELD_OUT and (("after", phase) in shape.variants or shape.led_in_epoch == moment[0] >= 0):
            track = self._variant(shape, home, ("after", phase))
            track.phase = phase
            return track
        shape.led_in_epoch = moment[0] if self.leader and phase not in HELD_OUT else None
        return home

    def _variant(self, shape: Shape, like: Track, variant: Hashable) -> Track:
        if variant not in shape.variants and self._tracks < _MAX_TRACKS:
            self._tracks += 1
            shape.variants[variant] = Track(shape.signature, variant, like.phase, like.hints)
        return shape.variants.get(variant, like)

    def _by_heading(self, note: Note, template: Template, moment: Moment) -> Track:
        shape, heading, home = note.shape, self.heading, note.shape.home
        assert heading
        is_counted = template.says.is_counted
        if heading.title == RECAP.title and home.lines and moment <= home.moment:
            recap = self._variant(shape, home, "recap")
            recap.hints = (heading.title,)
            if recap not in self._under_heading:
                return recap
        if is_counted and home.lines and home in self._under_heading and moment[0] > home.moment[0]:
            self.heading = None  # it headed the epoch before
            return home
        if note.has_own_phase or heading.phase in (None, shape.home_phase) or not home.lines:
            return home if is_counted else self._by_title(shape, heading, moment)
        back_to_training = heading.phase == "train" and shape.home_phase in HELD_OUT
        if not back_to_training and self._stays_home(note, is_counted, heading, moment):
            self.heading = heading if heading.phase == "train" else None
            return home
        track = self._variant(shape, home, heading.phase)
        track.phase = heading.phase
        if back_to_training or (is_counted and moment[0] < home.moment[0]):
            shape.variants[shape.home_phase], shape.home, shape.home_phase = home, track, heading.phase
        return track

    def _stays_home(self, note: Note, is_counted: bool, heading: Heading, moment: Moment) -> bool:
        """Whether a known kind of line is still itself under another phase's heading, which then no longer holds."""
        shape, home = note.shape, note.shape.home
        if heading.phase == "train" and shape.home_phase is None:
            return True
        has_switched = shape.variants.get(heading.phase) in self._under_heading
        if is_counted and moment[0] < home.moment[0]:
            return bool(self._under_heading) and not has_switched  # it has had its results: this is the next run
        if is_counted:
            return moment > home.moment and not (note.is_within_epoch and has_switched and moment[0] == home.moment[0])
        if not note.has_loss and home.moment == moment != (-1, -1) and not home.is_varied:
            return False  # a score that comes once an epoch, and now again
        headed_others = bool(self._under_heading) and all(track.variant is None for track in self._under_heading)
        return shape.home_phase not in HELD_OUT and headed_others and heading.phase not in shape.variants

    def _by_title(self, shape: Shape, heading: Heading, moment: Moment) -> Track:
        """The same line again at the same moment, under another title, is about something else."""
        home, title, variant = shape.home, heading.title, ("title", heading.title)
        if title in ("", home.title, RECAP.title):
            return home
        is_once_a_moment = moment != (-1, -1) and not home.is_varied
        is_again = home.lines and home.moment == moment and (home.title or is_once_a_moment or "final" in title)
        is_other = heading.is_subject and (home.has_subject or (title == "final" and home.lines > 1))
        if variant not in shape.variants and not (is_again or is_other):
            return home
        track = self._variant(shape, home, variant)
        track.hints = (title,)
        return track

    def pass_number(self, shape: Shape, template: Template, numbers: list[str], moment: Moment) -> int:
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
        is_abandoned = self.has_restarted and position <= shape.first and shape.position < 0.9 * (shape.total or 0)
        self.has_restarted = False
        if moment[0] != shape.epoch:
            shape.pass_number, shape.totals = 0, []
        elif is_abandoned and not shape.pass_number and shape.position > shape.first:
            self._warn(f"the counter of {shape.home.names} starts again: the runs are joined, one after another")
        elif position == shape.position == moment[0] and (total or 0) > (shape.total or 0) and not shape.totals:
            pass  # `3/200`, then `3/300`: the epoch and the batch
        elif total != shape.total and total is not None:
            shape.totals += [known for known in (shape.total, total) if known is not None and known not in shape.totals]
            shape.pass_number = shape.totals.index(total)
        elif position < shape.position and says.rank is None and not shape.totals and position <= shape.first:
            shape.pass_number += not shape.home.has_said(template, numbers, moment)
        if moment[0] != shape.epoch:
            shape.first = position
        shape.epoch, shape.position, shape.total = moment[0], position, total
        return shape.pass_number
