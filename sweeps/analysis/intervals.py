"""95% intervals for means."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

Interval = tuple[float, float]


def t_quantile(freedom: float, chances: int = 1) -> float:
    """How many standard errors reach from the centre to the end of an interval that holds in all of `chances` tries."""
    from scipy.special import stdtrit  # a sweep of single runs never needs it

    return float(stdtrit(freedom, 1 - 0.025 / chances))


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


def sum_of_means(
    samples: Sequence[Sequence[float]], weights: Sequence[float], chances: int = 1
) -> tuple[float, Interval | None]:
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
        reach = max(reach, t_quantile(max(freedom, 1), chances) * math.sqrt(variance) * size)
    return centre, (centre - reach, centre + reach)


def difference(
    first: dict[object, float], last: dict[object, float], chances: int = 1
) -> tuple[float, Interval | None]:
    """`last` less `first`, each a value for every seed. There is no interval if both are single runs."""
    samples = [list(first.values()), list(last.values())]
    centre, interval = sum_of_means(samples, [-1, 1], chances)
    if interval is None:  # a single run is taken to be as noisy as the other side's
        several = max(samples, key=len)
        own = sum_of_means([several], [math.sqrt(len(several) + 1)], chances)[1]
        return centre, own and (centre - width(own) / 2, centre + width(own) / 2)
    if first.keys() == last.keys():  # luck that a seed gives to both cancels
        paired = sum_of_means([[last[seed] - first[seed] for seed in first]], [1], chances)[1]
        if paired and width(paired) < width(interval) / 2:
            reach = max(width(paired) / 2, resolution(itertools.chain(*samples)))
            return centre, min(interval, (centre - reach, centre + reach), key=width)
    return centre, interval


def on_same_seeds(
    first: dict[object, float], last: dict[object, float], witnesses: Sequence[dict[object, float]], chances: int
) -> tuple[float, Interval] | None:
    """`last` less `first` on the seeds that both ran. The `witnesses` show what noise is left when seeds are equal."""
    gaps = [last[seed] - first[seed] for seed in first if seed in last]
    seeds = [seed for seed in witnesses[0] if all(seed in one for one in witnesses)]
    if not gaps or len(witnesses) < 2 or len(seeds) < 2:
        return None
    table = [_centred([one[seed] for seed in seeds]) for one in witnesses]
    freedom = (len(witnesses) - 1) * (len(seeds) - 1)
    noise = math.hypot(*(value for column in zip(*table, strict=True) for value in _centred(column))) / freedom**0.5
    reach = t_quantile(freedom, chances) * noise * math.sqrt(2 / len(gaps))
    centre, reach = statistics.fmean(gaps), max(reach, resolution([*first.values(), *last.values()]))
    return centre, (centre - reach, centre + reach)


def _centred(values: Sequence[float]) -> list[float]:
    mean = statistics.fmean(values)
    return [value - mean for value in values]


def width(interval: Interval) -> float:
    return interval[1] - interval[0]


def excludes_zero(interval: Interval | None) -> bool:
    return interval is not None and (interval[0] > 0 or interval[1] < 0)
