"""95% intervals for means. By hand, because importing SciPy would cost a short sweep more than its analysis."""

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

Interval = tuple[float, float]
LEVEL = 0.95
_STEPS = 2000


@functools.lru_cache(maxsize=256)
def t_quantile(freedom: float) -> float:
    """How many standard errors reach from the centre to the end of an interval."""
    # With t = sqrt(freedom) * tan(angle), Student's density is proportional to cos(angle) ** (freedom - 1).
    step = min(math.pi / 2, 10 / math.sqrt(freedom)) / _STEPS
    mass = [0.0, *itertools.accumulate(math.cos((i + 0.5) * step) ** (freedom - 1) for i in range(_STEPS))]
    wanted = LEVEL * mass[-1]
    i = bisect.bisect(mass, wanted) - 1
    return math.sqrt(freedom) * math.tan((i + (wanted - mass[i]) / (mass[i + 1] - mass[i])) * step)


def resolution(values: Iterable[float]) -> float:
    """The last digit that the trainer printed. Equal values may hide a difference this large."""
    values = list(values)
    size = max(map(abs, values), default=0) or 1
    # A lone 0.5 is more likely an exact value than one printed to a single digit.
    first = math.floor(math.log10(size)) - 2
    for power in range(first, first - 7, -1):
        if all(abs(round(value, -power) - value) <= size * 1e-12 for value in values):
            break
    return 10.0**power


def sum_of_means(samples: Sequence[Sequence[float]], weights: Sequence[float]) -> tuple[float, Interval | None]:
    """A weighted sum of the samples' means, with Welch's interval if every sample has two values."""
    centre = sum(weight * statistics.fmean(sample) for sample, weight in zip(samples, weights, strict=True))
    if min(map(len, samples)) < 2:
        return centre, None
    size = max(map(abs, itertools.chain(*samples))) or 1  # an exploded loss would overflow when squared
    parts = [
        weight**2 * statistics.variance([value / size for value in sample]) / len(sample)
        for sample, weight in zip(samples, weights, strict=True)
    ]
    variance = sum(parts)
    reach = resolution(itertools.chain(*samples)) * sum(map(abs, weights)) / 2
    if variance > 0:
        freedom = 1 / sum((part / variance) ** 2 / (len(s) - 1) for part, s in zip(parts, samples, strict=True))
        reach = max(reach, t_quantile(max(freedom, 1)) * math.sqrt(variance) * size)
    return centre, (centre - reach, centre + reach)
