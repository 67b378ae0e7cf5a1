"""The series of an old log that a sweep most likely wants to score."""

import math
from dataclasses import dataclass

from sweeps.metrics import Scrape, Series, vocabulary

MOST_ALTERNATIVES = 6
_PHASES = ("valid", "eval", "test", None, "train")  # best first; tuning on the test set is a last resort


@dataclass(frozen=True)
class Suggestion:
    metric: str
    goal: str
    comment: str


def suggest_objective(log: Scrape | None) -> Suggestion:
    ranked = sorted((series for series in log.series if _could_score(series)), key=_rank) if log else []
    if not ranked:
        why = "the log shows no metric" if log else "no --log was given"
        return Suggestion("val_loss", "minimize", f"A guess, since {why}. `sweep scrape LOG` lists what can be scored.")
    best, *others = ranked
    also = f" It also has {', '.join(series.name for series in others[:MOST_ALTERNATIVES])}." if others else ""
    goal = "maximize" if vocabulary.is_better_high(best.name) else "minimize"
    return Suggestion(best.name, goal, f"The log ends with {best.name} at {best.values[-1]:g}; check the goal.{also}")


def _could_score(series: Series) -> bool:
    return any(map(math.isfinite, series.values)) and not vocabulary.is_incidental(series.name)


def _rank(series: Series) -> tuple[object, ...]:
    name = series.name
    is_metric = any(map(vocabulary.is_metric, name.split("/")))
    words = set(vocabulary.words(name))
    is_secondary = bool(words & {"acc5", "top5", "5", "batch", "step", "throughput", *vocabulary.BEST_WORDS})
    return not is_metric, _PHASES.index(vocabulary.phase_in(name)), is_secondary, vocabulary.is_loss(name)
