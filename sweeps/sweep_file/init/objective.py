"""The series that a sweep most likely wants to score, and how."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from sweeps.metrics import Series, vocabulary
from sweeps.metrics.naming import without_place

MOST_ALTERNATIVES = 6
LONGEST_MEAN = 100
_PHASES = ("valid", "eval", "test", None, "train")  # best first; tuning on the test set is a last resort
_SECONDARY = {"acc5", "top5", "5", "batch", "step", "bar", "throughput", *vocabulary.BEST_WORDS}
_REWARDS = {"return", "returns", "reward", "rewards", "rew"}
_NOISY = 0.06  # of the way that the curve came


@dataclass(frozen=True)
class Suggestion:
    metric: str
    goal: str
    aggregate: str
    comment: str
    series: Series | None = None
    is_curve: bool = False

    @property
    def is_held_out(self) -> bool:
        return bool(self.series and _is_held_out(self.series.name))

    @property
    def rank(self) -> tuple[object, ...]:
        return _rank(self.series) if self.series else (2,)


def suggest_objective(series: Sequence[Series], is_cut_short: bool = False) -> Suggestion | None:
    ranked = sorted(filter(_could_score, series), key=_rank)
    if not ranked:
        return None
    best, *others = ranked
    name, values = without_place(best.name), list(filter(math.isfinite, best.values))
    goal = "maximize" if vocabulary.is_better_high(name) else "minimize"
    count = _averaged(name, values, is_cut_short)
    said = [f"{name} went from {values[0]:g} to {values[-1]:g}." if len(values) > 1 else f"{name} was {values[0]:g}."]
    said += ["One value is mostly noise, so a mean counts."] * (count > 1)
    said += ["Check the goal."] * (not _is_metric(name))
    if names := list(dict.fromkeys(without_place(one.name) for one in others if without_place(one.name) != name)):
        said.append(f"The trainer also reports {', '.join(names[:MOST_ALTERNATIVES])}.")
    is_curve = len(values) > 2 or (is_cut_short and bool(best.epochs or best.steps))
    return Suggestion(name, goal, f"mean_of_last_{count}" if count > 1 else "last", " ".join(said), best, is_curve)


def _averaged(name: str, values: list[float], is_cut_short: bool) -> int:
    """Over how many values. They are noisy if they zigzag late in the run, by much of all that the run gained."""
    is_sample = not {"episodic", "episode", "batch"}.isdisjoint(vocabulary.words(name))
    if len(values) < 8:
        return 1
    late, edge = values[-max(8, len(values) // 2) :], max(2, len(values) // 10)
    steps = [after - before for before, after in pairwise(late)]
    jitter = median(abs(after - before) for before, after in pairwise(steps)) / 0.6745 / math.sqrt(6)
    zigzags = 3 * sum(before * after < 0 for before, after in pairwise(steps)) > len(steps)
    if not (zigzags and (is_sample or jitter > _NOISY * abs(fmean(values[-edge:]) - fmean(values[:2])))):
        return 1
    count = max(3, len(values) // (2 if is_cut_short else 5))
    return min(count - count % 5 if count > 10 else count, LONGEST_MEAN)


def _could_score(series: Series) -> bool:
    is_incidental = vocabulary.is_incidental(series.name) or vocabulary.is_diagnostic(series.name)
    return any(map(math.isfinite, series.values)) and not is_incidental


def _is_metric(name: str) -> bool:
    return any(map(vocabulary.is_metric, name.split("/")))


def _is_held_out(name: str) -> bool:
    """An agent has no such set: its reward says how good it is, and its losses do not."""
    return vocabulary.phase_in(name) in vocabulary.HELD_OUT or not _REWARDS.isdisjoint(vocabulary.words(name))


def _rank(series: Series) -> tuple[object, ...]:
    name = without_place(series.name)
    words = set(vocabulary.words(name))
    is_stuck = len(series.values) > 2 and len(set(series.values)) == 1
    return (
        not _is_metric(name),
        not _is_held_out(name),
        is_stuck,
        not words.isdisjoint({*vocabulary.BEST_WORDS, "batch"}),
        -min(len(series.values), 3),
        _PHASES.index(vocabulary.phase_in(name)),
        not words.isdisjoint(_SECONDARY),
        vocabulary.is_loss(name),
        len(words - {*vocabulary.PHASES, "avg", "average", "mean"}) > 1,  # `loss` before `kl_loss`
    )
