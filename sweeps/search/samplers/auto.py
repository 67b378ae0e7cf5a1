"""`sampler: auto` on any space: a few opening trials, then the setting that promises most for its cost."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from sweeps.definition import ranking
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Earlier, Sampler, seeded
from sweeps.search.samplers.sequences import RandomSampler
from sweeps.search.window import BELOW_ONE, from_cube

if TYPE_CHECKING:
    import numpy as np

    from sweeps.search.model.forecast import Forecast

OPENING = 5  # settings, before the model is asked
BORROWED = 3  # of each earlier sweep's best settings open a group
ANYWHERE, NEARBY, LEADERS = 60, 120, 4  # candidates, and the trials that they are near
# Lest the model be wrong, a share of the settings is the best of a few from anywhere. It grows with each setting.
MOST_ROAMING, ROAMING_GROWTH, ROAMS_AMONG = 0.3, 0.005, 8
STEPS = (0.05, 0.12, 0.25)  # as shares of a parameter's range
BASELINE_REACH, BASELINE_PULL = 0.25, 3.0  # the pull is divided by the number of settings tried
SHORTLIST, CONDITIONAL_SHORTLIST = 4, 60


class AutoSampler(Sampler):
    def __init__(self, groups: Sequence[Group], forecast: Callable[[Hashable], "Forecast"], earlier: Earlier) -> None:
        self._groups = groups
        self._forecast = forecast
        self._earlier = earlier
        self._random = RandomSampler(repeats_nothing=True)
        self._unusable: dict[Group, set[bytes]] = {group: set() for group in groups}

    def suggest(self, group: Group) -> Params | None:
        shown = sum(len(each.ended) + len(each.paused) for each in self._groups)
        if not group.free:
            return self._random.suggest(group)
        if params := borrowed(group, self._earlier):
            return params
        if shown < (BORROWED + 1 if self._earlier else OPENING):
            return self._opening(group) or self._random.suggest(group)
        return self._modelled(group, shown) or self._random.suggest(group)

    def _opening(self, group: Group) -> Params | None:
        """Near the user's own setting; without one, the middle of the space, where people put what they expect."""
        generator = seeded(group.sweep, "opening", group.compared, group.drawn)
        if baselines := group.sweep.baselines:
            if len(group.tried) % 3 == 0 and group.tried:
                return None  # in case it is a poor one
            centre = _units(group, generator.choice(baselines).params)
            units = [min(max(generator.gauss(unit, BASELINE_REACH / 1.5), 0), BELOW_ONE) for unit in centre]
            params = group.settle(
                {key: p.from_unit(unit) for (key, p), unit in zip(group.free.items(), units, strict=True)}
            )
        else:
            params = group.settle(from_cube(group, [0.5] * len(group.free)))
        return params if params and group.is_new(params) else None

    def _modelled(self, group: Group, shown: int) -> Params | None:
        import numpy as np

        forecast, sweep = self._forecast(group.key), group.sweep
        generator = np.random.default_rng(seeded(sweep, "auto", group.compared, group.drawn).getrandbits(64))
        baselines = np.array([_units(group, baseline.params) for baseline in sweep.baselines])
        known = [record.params for record in forecast.leaders(group, LEADERS)] + best_of(group, self._earlier)
        centres = np.array([*(_units(group, params) for params in known), *baselines[:LEADERS]])
        candidates = _candidates(centres.reshape(-1, len(group.free)), generator)
        roams = generator.random() < min(ROAMING_GROWTH * group.drawn, MOST_ROAMING)
        units, points = forecast.points(group, candidates[:ROAMS_AMONG] if roams else candidates)
        fresh = list(
            {key: row for row, key in enumerate(map(bytes, units)) if key not in self._unusable[group]}.values()
        )
        if not fresh:
            return None
        units, points = units[fresh], points[fresh]
        prior = np.ones(len(units))
        if len(baselines):
            apart = (((units[:, None] - baselines) / BASELINE_REACH) ** 2).mean(axis=2).min(axis=1)
            prior = np.exp(-BASELINE_PULL / shown * apart / 2)
        worth = forecast.worth(group, points) * prior

        # Conditions and constraints are slow to work out, so only the best candidates are put to them.
        is_conditional = any(parameter.when for parameter in group.free.values())
        shortlist: dict[int, Params] = {}
        for row in np.argsort(-worth).tolist():
            drawn = {
                key: p.from_unit(unit) for (key, p), unit in zip(group.free.items(), units[row].tolist(), strict=True)
            }
            if (params := group.settle(drawn)) and group.is_new(params):
                shortlist[row] = params
                if len(shortlist) == (CONDITIONAL_SHORTLIST if is_conditional else SHORTLIST):
                    break
            elif sweep.space.is_finite:
                self._unusable[group].add(bytes(units[row]))
        if not shortlist:
            return None
        rows = list(shortlist)
        if is_conditional:
            points[rows] = [forecast.features.row(params, lenient=True) for params in shortlist.values()]
            worth[rows] = forecast.worth(group, points[rows]) * prior[rows]
            rows.sort(key=lambda row: -worth[row])
        forecast.contenders[group] = points[rows[1:] or rows]
        return shortlist[rows[0]]


def _candidates(centres: "np.ndarray", generator: "np.random.Generator") -> "np.ndarray":
    """Draws from anywhere, then draws near the centres in which a parameter or so takes any value."""
    import numpy as np

    width = centres.shape[1]
    anywhere = generator.random((ANYWHERE, width))
    if not len(centres):
        return anywhere
    near = centres[generator.integers(len(centres), size=NEARBY)]
    near = near + generator.standard_normal(near.shape) * generator.choice(STEPS, (NEARBY, 1))
    near = np.where(generator.random(near.shape) < 0.5 / width, generator.random(near.shape), near)
    return np.vstack([anywhere, np.clip(near, 0, BELOW_ONE)])


def _units(group: Group, params: Params) -> list[float]:
    """Where the group's free parameters stand in their ranges; in the middle for a value that is not on offer."""
    return [
        p.to_unit(params[key]) if key in params and p.contains(params[key]) else 0.5 for key, p in group.free.items()
    ]


def best_of(group: Group, earlier: Earlier, count: int = LEADERS) -> list[Params]:
    """The best settings of the earlier sweeps, from this group's own trials there if it had any."""
    found = []
    for sweep, records in earlier:
        own = [record for record in records if group.sweep.group_of(record.params) == group.key]
        found += [setting.params for setting in ranking.settings(sweep, own or records)[:count]]
    return found


def borrowed(group: Group, earlier: Earlier) -> Params | None:
    """An earlier sweep's best setting, as near as today's space allows, while the group is new."""
    for params in best_of(group, earlier, BORROWED) if group.drawn < BORROWED * len(earlier) else ():
        kept = {key: value for key, value in params.items() if key in group.free and group.free[key].contains(value)}
        settled = group.settle({key: parameter.from_unit(0.5) for key, parameter in group.free.items()} | kept)
        if kept and settled and group.is_new(settled):
            return settled
    return None
