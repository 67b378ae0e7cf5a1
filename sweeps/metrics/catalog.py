"""The series seen so far: what each is called, and which of them a user's words mean."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count, pairwise, product

from sweeps.metrics.vocabulary import (
    BEST_WORDS,
    HELD_OUT,
    PHASES,
    SAME_WORDS,
    SHORT_NAMES,
    is_incidental,
    is_loss,
    is_metric,
    phase_in,
    spaced,
    words,
)

MAX_SERIES = 2000
CONSOLE = "/console"

_PIECES = re.compile(r"([^\W_]+)")
_LEADING_ZERO = re.compile(r"(?<!\d)0(?=\.)")
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_PATH_BEFORE = re.compile(r".*(?:/|[a-z]\.(?=[a-z]))")
_AS_IN_A_FILE = re.compile(r"^metrics/(.+?)(?:\(b\)|(\([mp]\)))?$")  # Ultralytics' `metrics/mAP50(B)`
_TOP = re.compile(r"top[_-]?(\d)(?:_acc(?:uracy)?)?$|acc(?:uracy)?[@_]?(?:top[_-]?)?(\d)$")
_IDLE = re.compile(r"(?<!per)_(?:value|during|epoch)$|(?<=dice)_coef[a-z]*")
_SAVES = re.compile(r"(?i)\b(?:sav|resum|restor)(?:e|ed|ing)\b.*\d\.\d")
_WHOLE = re.compile(r"^(?:avg|ave|average|mean|total|overall|epoch)[_-]|^平均_?|[_/-](?:avg|mean|total)$")
_AN_ERROR = re.compile(r"^(r?m[as]e|l[12]|b?ce|nll)_loss$|^loss_(r?m[as]e|l[12]|b?ce|nll)$")  # `dice_loss` is no Dice
_SPELT_OUT = re.compile(rf"\b(?:{'|'.join(SHORT_NAMES)})\b")
_METERS = re.compile(r"(?i)\baveraged\b|\btime:? +[\d.]+ ?\( *[\d.]+\)")
_COCO = re.compile(r"average_precision_ap@iou_0\.(50|75|50_0\.95)_area_all_maxdets_1000?")
_UNWANTED = re.compile(r"[^\w@/.+%\U000f0000-\U0010ffff-]+")  # the last range marks numbers in a skeleton


def split_label(printed: str) -> tuple[str | None, str]:
    """`Val Loss`, `val_loss` and `loss/val` are all ("valid", "loss")."""
    pieces = _PIECES.split(printed.replace("'s ", " ").replace("^", ""))
    pieces[1::2] = [spaced(word) if phase_in(word) else word for word in pieces[1::2]]
    pieces = _PIECES.split("".join(pieces).lower())
    phases = [index for index in range(1, len(pieces), 2) if pieces[index] in PHASES]
    phase = PHASES[pieces[phases[0]]] if phases else None
    if phases:
        index = phases[0]
        if pieces[index + 2 : index + 3] == ["set"]:
            del pieces[index + 1 : index + 3]
        last = index == len(pieces) - 2
        del pieces[index - last : index + 2 - last]
    label = re.sub(r"_*([_/@-])_*", r"\1", _UNWANTED.sub("_", "".join(pieces).replace(". ", " ")))
    return phase, re.sub(r"^%(?=\w)", "", label.strip("_/.-"))


@dataclass
class SeriesEntry:
    name: str
    phase: str | None
    label: str
    source: str  # "" is the console
    example: str
    unit: str | None = None
    labels: list[str] = field(default_factory=list)  # as printed
    place: str = ""  # what ends the names from this source, where a trial has several
    part: str = ""
    is_counted: bool = False  # its lines state their epoch or step
    is_stepwise: bool = False  # they state both
    is_later_stage: bool = False  # it began at an epoch that the plain series had already passed
    is_early: bool = False  # it was printed before training, and hardly since
    namesake: str = ""  # what was added to its name, as another kind of line had the plain one
    has_encore: bool = False  # it had one value in each epoch, and then more after the last
    is_crowded: bool = False  # it has had many values at one epoch and step
    summary: str = ""  # the series that then had one
    has_recurred: bool = False  # its line has come twice
    follows: str | None = None  # the phase of the batches that its first line came under

    @property
    def local_name(self) -> str:
        return self.name.removesuffix(self.place)

    @property
    def is_of_held_out_batches(self) -> bool:
        return self.phase in HELD_OUT and (self.part == "batch" or self.is_crowded)

    @property
    def is_recap(self) -> bool:
        """W&B ends a run with the last value of each key."""
        return "wandb: " in self.example

    @property
    def is_of_saving(self) -> bool:
        """Or of resuming. Such a line comes only at some epochs."""
        return bool(_SAVES.search(self.example))

    @property
    def is_of_a_meter(self) -> bool:
        """Whether it would be the last batch's value in `0.4 (0.7)`. For the training loss, that will do."""
        if self.phase not in HELD_OUT and (self.part or is_loss(self.label)):
            return False
        return self.part == "batch" or bool(_METERS.search(self.example))

    @property
    def average(self) -> str:
        """The name of the number in brackets after it, if there is one."""
        return self.name.replace(self.label, f"{self.label}_avg", 1)

    @property
    def is_spoken(self) -> bool:
        return any(" " in printed for printed in self.labels)

    def is_printed_as(self, metric: str) -> bool:
        return _letters(metric) in map(_letters, self.labels)

    @property
    def other_names(self) -> list[str]:
        """The key of `Eval metrics/eval/acc`, and what people call the lines of COCO's summary."""
        if coco := _COCO.fullmatch(self.label):
            ends = (
                [coco[1], f"0.{coco[1]}", f"0.{coco[1].rstrip('0')}"] if coco[1].isdigit() else ["", "50-95", ".5:.95"]
            )
            return [name + end for name in ("ap", "map") for end in ends]
        return [printed.split()[-1] for printed in self.labels if "/" in printed]

    @property
    def is_record(self) -> bool:
        """Whether it comes from lines that announce a best-so-far."""
        return self.local_name.endswith(("/best", "-best")) and not self.label.endswith("best")


class Catalog:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.entries: dict[str, SeriesEntry] = {}
        self.reserved: set[str] = set()  # the names that patterns give
        self.wanted: Sequence[str] = ()  # metrics whose series the cap spares
        self._warn = warn
        self._matches: dict[str, list[str]] = {}
        self._by_origin: dict[Hashable, SeriesEntry] = {}

    def add(
        self, origin: Hashable, entry: SeriesEntry, part: str = "", alternatives: Iterable[str] = ()
    ) -> SeriesEntry | None:
        """Names a series `phase/label/part`, or after the first alternative that is free. None if it is not kept.

        The same origin gets the same series, so a file that is read again from its start keeps its names.
        """
        origin = (entry.place, origin)
        if origin in self._by_origin:
            return self._by_origin[origin]
        plain = "/".join(filter(None, (entry.phase, entry.label, part)))
        if plain in self.reserved:
            return None
        if len(self.entries) >= MAX_SERIES and not self._is_wanted(replace(entry, name=plain + entry.place)):
            self._warn(f"kept only the first {MAX_SERIES:,} series")
            return None
        if (first := self.entries.get(plain + entry.place)) and first.source != entry.source:
            alternatives = ["_".join(words(entry.source.rpartition(".")[0] or entry.source))]
            self._warn(f"{first.source} and {entry.source} both hold {plain}; the plain name is the first one's")
        extras = chain(filter(None, alternatives), map(str, count(2)))
        names = chain([plain], (f"{plain}{'-' if part else '/'}{extra}" for extra in extras))
        entry.name = next(name + entry.place for name in names if name + entry.place not in self.entries)
        entry.part, entry.namesake = part, entry.local_name[len(plain) + 1 :]
        self._by_origin[origin] = entry
        return self.keep(entry)

    def _is_wanted(self, entry: SeriesEntry) -> bool:
        """A loose fit counts only while there is room: `acc` fits the accuracy of each of 20,000 classes."""
        if len(self.entries) < 2 * MAX_SERIES:
            return any(match(metric, [entry]) for metric in self.wanted)
        names = {"/".join(filter(None, split_label(metric))) for metric in self.wanted} | {*self.wanted}
        return entry.name not in self.entries and not names.isdisjoint((entry.name, entry.local_name))

    def is_asked_for(self, name: str) -> bool:
        """Whether a wanted metric spells out this name, perhaps with more parts."""
        stems = ("/".join(filter(None, split_label(metric))) for metric in self.wanted)
        return any(f"{stem}/".startswith(f"{name}/") for stem in stems)

    def is_asked_apart(self, entry: SeriesEntry) -> bool:
        """Whether a wanted metric is a numbered namesake of this series, as the first release named later stages."""
        numbered = re.compile(rf"{re.escape(entry.local_name)}[/-]\d+(?:/console|/file\d+)?")
        return any(numbered.fullmatch("/".join(filter(None, split_label(metric)))) for metric in self.wanted)

    def note_recurring(self, entry: SeriesEntry) -> None:
        entry.is_early = False
        self._matches.clear()

    def note_second_line(self, entry: SeriesEntry) -> None:
        entry.has_recurred = True
        self._matches.clear()

    def note_summary(self, entry: SeriesEntry, summary: SeriesEntry) -> None:
        entry.summary = summary.name
        self._matches.clear()

    def keep(self, entry: SeriesEntry) -> SeriesEntry:
        self.entries[entry.name] = entry
        self._matches.clear()
        return entry

    def match(self, metric: str) -> list[str]:
        if metric not in self._matches:
            self._matches[metric] = match(metric, self.entries.values())
        return list(self._matches[metric])


@lru_cache(maxsize=16384)
def _letters(label: str) -> str:
    """The same for `mAP@.5` and `map_0.5`, and for `R²` and `r2`."""
    return "".join(words(_LEADING_ZERO.sub("", unicodedata.normalize("NFKC", label))))


@lru_cache(maxsize=16384)
def _plainly(label: str) -> list[str]:
    """Its words, without those that add nothing: `f1_score` is `f1`, and `loss_epoch` is `loss`."""
    said = [SAME_WORDS.get(word, word) for word in words(_TOP.sub(r"top\1\2", _IDLE.sub("", label)))]
    said = _SPELT_OUT.sub(lambda found: SHORT_NAMES[found[0]], " ".join(said)).split()
    return [word for before, word in pairwise(["", *said]) if word != "score" or not is_metric(before)]


def is_same_label(one: str, other: str) -> bool:
    return _plainly(one) == _plainly(other)


def is_whole_of(one: str, other: str) -> bool:
    """`accuracy` and `avg_acc` may both sum up `acc`."""
    return is_same_label(one, other) or is_same_label(_WHOLE.sub("", one), other)


def _cores(label: str) -> list[str]:
    """`reward` of `rollout/reward` or `head.reward`, and of `avg_reward` or `critic/reward/mean`."""
    whole = _WHOLE.sub("", _IDLE.sub("", label))
    return [whole, _AN_ERROR.sub(r"\1\2", whole), _PATH_BEFORE.sub("", label), _PATH_BEFORE.sub("", whole)]


def _ends_in(entry: SeriesEntry, label: str, said: Callable[[str], Sequence[str]] = _plainly) -> bool:
    own, wanted = said(entry.label), said(label)
    return bool(wanted) and own[-len(wanted) :] == wanted and BEST_WORDS.isdisjoint(own)


def _readings(metric: str) -> list[Callable[[SeriesEntry], bool]]:
    """The ways in which a series may fit a name, from the closest to the loosest."""
    asked = metric.strip().lower()
    phase, label = split_label(metric.removesuffix(CONSOLE))
    stem = "/".join(filter(None, (phase, label)))
    other_phase = {"valid": "eval", "eval": "valid"}.get(phase or "", phase)
    plain = sorted(_plainly(label))

    def in_phase(entry: SeriesEntry) -> bool:
        return phase is None or entry.phase == phase

    def near_phase(entry: SeriesEntry) -> bool:
        return in_phase(entry) or entry.phase == other_phase

    def far_phase(entry: SeriesEntry) -> bool:
        return (phase, entry.phase) in (("train", None), ("eval", "test"))

    def has_core(entry: SeriesEntry) -> bool:
        """`timing/reward` is no reward."""
        cores = _cores(entry.label) + [_PATH_BEFORE.sub("", printed.lower()) for printed in entry.labels]
        return is_incidental(entry.label) == is_incidental(label) and any(map(is_alike, cores))

    def is_alike(spelling: str) -> bool:
        return bool(plain) and sorted(_plainly(spelling)) == plain

    def says_so(entry: SeriesEntry) -> bool:
        """In another order, with a word for the same thing, or but for an aside: `acc (higher is better)`."""
        own = entry.local_name.removeprefix(f"{entry.phase}/")
        return any(map(is_alike, [own, entry.label, *(split_label(_ASIDE.sub("", one))[1] for one in entry.labels)]))

    return [
        lambda entry: entry.name == asked,
        lambda entry: entry.local_name in (asked, stem),
        lambda entry: _letters(entry.local_name) == _letters(stem),
        lambda entry: in_phase(entry) and _letters(entry.label) == _letters(label),
        lambda entry: entry.is_printed_as(metric),
        lambda entry: in_phase(entry) and _letters(entry.local_name.removeprefix(f"{entry.phase}/")) == _letters(label),
        lambda entry: near_phase(entry) and _letters(entry.label) == _letters(label),
        lambda entry: near_phase(entry) and says_so(entry),
        lambda entry: in_phase(entry) and entry.is_spoken and _ends_in(entry, label, words),  # `Average loss`
        lambda entry: far_phase(entry) and is_alike(entry.label),
        lambda entry: near_phase(entry) and has_core(entry),
        lambda entry: far_phase(entry) and has_core(entry),
        lambda entry: near_phase(entry) and entry.is_spoken and _ends_in(entry, label),
        lambda entry: near_phase(entry) and only_ends_in(entry, label),
        lambda entry: near_phase(entry) and (plain, _plainly(entry.label)) in ((["acc"], ["top1"]), (["loss"], [])),
        lambda entry: _letters(asked) in map(_letters, entry.other_names),
    ]


def only_ends_in(entry: SeriesEntry, label: str) -> bool:
    """`binary_accuracy` for `accuracy`, which is a guess. `kl_loss` is one term, and never taken for `loss`."""
    is_other = entry.is_spoken or is_loss(label) or not {"min", "max", "std"}.isdisjoint(words(entry.label))
    if is_other or not (is_metric(label) and is_metric(entry.label)):
        return False
    return _ends_in(entry, label) and _plainly(label) not in map(_plainly, [entry.label, *_cores(entry.label)])


def _preferred(found: list[SeriesEntry], metric: str) -> list[SeriesEntry]:
    """Several that remain are ambiguous."""
    # A line that announces a record comes only in some trials, so it must not make a name ambiguous.
    found = [entry for entry in found if not entry.is_record] or found
    wholes = {entry.label for entry in found if entry.phase in HELD_OUT and not entry.part}
    # Nor do the rows of classes, under the whole set's figure.
    found = [one for one in found if one.part in ("", "batch", "bar") or one.label not in wholes]
    as_printed = [entry for entry in found if entry.is_printed_as(metric)]
    if as_printed and not any(entry.phase for entry in as_printed):
        found = as_printed  # `loss` beside `val_loss`
    if len({(entry.phase or "train", entry.label) for entry in found}) == 1:
        if all(entry.part in ("", "batch", "bar") for entry in found):
            found = [entry for entry in found if not entry.part] or found
            found = [entry for entry in found if entry.part != "bar"] or found
        # `acc` is not ambiguous beside `acc/2`, nor `acc/batch` beside `acc/batch-ema`. `acc/batch-2` is other data.
        found = [entry for entry in found if not entry.namesake or (entry.part and entry.namesake.isdigit())] or found
    return found


def _whole(entry: SeriesEntry, entries: list[SeriesEntry], metric: str) -> SeriesEntry:
    """A name goes to the first kind of line that has it. A person means the figure for the whole set or run."""
    if entry.is_recap:
        kin = [one for one in entries if (one.phase, one.place) == (entry.phase, entry.place) and not one.is_recap]
        kin = [one for one in kin if one.part in ("", "batch", "bar") and is_same_label(one.label, entry.label)]
        if len(kin := _preferred(kin, metric)) == 1 and not kin[0].is_of_held_out_batches:
            entry = kin[0]
    is_of_batches = (entry.part in ("batch", "bar") or entry.is_crowded) and entry.part not in words(metric)
    is_of_batches |= entry.is_stepwise and entry.phase in HELD_OUT and not entry.part
    wholes = (one for one in entries if (entry.part or not one.is_stepwise) and _sums_up(one, entry))
    if is_of_batches and (summary := next(wholes, None)):
        return summary
    key = (entry.phase, entry.label, entry.part, entry.place)
    alike = [one for one in entries if one is not entry and (one.phase, one.label, one.part, one.place) == key]
    curves = [one for one in alike if one.is_counted and not one.is_of_saving]
    if curves and (entry.is_early or entry.is_of_saving):
        return curves[0]
    kin = [one for one in entries if entry.is_of_saving and one.has_recurred and _sums_up(one, entry)]
    if kin:
        return kin[0]
    if entry.summary:
        return next((one for one in alike if one.name == entry.summary and not one.is_of_saving), entry)
    if not entry.is_of_a_meter or "batch" in words(metric):
        return entry
    found = [one for one in entries if one.name == entry.average]
    summaries = [one for one in alike if found and not one.is_of_a_meter and one.is_printed_as(metric)]
    return (summaries + found + [entry])[0]


def _sums_up(one: SeriesEntry, batches: SeriesEntry) -> bool:
    """In other words than theirs, or with no word of the phase. `_preferred` has seen to the same words."""
    if one.part or one.place != batches.place or one.is_crowded or one.is_early or one.is_recap or one.is_of_saving:
        return False
    is_closing = not (one.has_recurred or (one.is_counted and "{" not in one.example))  # the mean of a whole run
    if not is_whole_of(one.label, batches.label) or (is_closing and batches.phase not in HELD_OUT):
        return False
    if one.phase == batches.phase:
        return one.label != batches.label
    phases = {one.phase or one.follows, batches.phase}
    return len(phases) == 1 or phases == {"valid", "eval"} or (phases == {None, "train"} and is_loss(batches.label))


def match(metric: str, entries: Iterable[SeriesEntry]) -> list[str]:
    """The series that fit the closest reading of `metric` that any series fits. Records are the last resort."""
    entries = list(entries)
    curves = [entry for entry in entries if not entry.is_record or "best" in words(metric)]
    for among, fits in product((curves, [entry for entry in entries if entry.is_record]), _readings(metric)):
        if found := list(filter(fits, among)):
            found = [_whole(entry, entries, metric) for entry in _preferred(found, metric)]
            found = [entry for entry in found if not (entry.part and any(_sums_up(one, entry) for one in found[:20]))]
            found.sort(key=lambda entry: (entry.place == CONSOLE, entry.place), reverse=True)
            names = {entry.local_name: entry.name for entry in found}  # of the same series twice, the earlier source
            return [entry.name for entry in entries if entry.name in names.values()]
    return _as_in_a_file(metric, entries)


def _as_in_a_file(metric: str, entries: list[SeriesEntry]) -> list[str]:
    """The console prints `mAP50` for the boxes, and again on that line for the masks or poses."""
    if not (column := _AS_IN_A_FILE.match(metric.strip().lower())):
        return []
    printed = [entry for entry in entries if entry.is_printed_as(column[1])]
    boxes = match(column[1], printed)
    if not column[2]:
        return boxes
    lines = {entry.example for entry in printed if entry.name in boxes}
    return [entry.name for entry in printed if entry.example in lines and entry.name not in boxes][:1]
