"""The one recommendation: which settings to use, and why."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sweeps.analysis.best import Best, Lead
from sweeps.analysis.cells import cell_of, label, span, spelled
from sweeps.analysis.warnings import some
from sweeps.core.values import same_value
from sweeps.definition.ranking import Setting
from sweeps.definition.sweep import Sweep

if TYPE_CHECKING:
    from sweeps.analysis.effects import Effect
    from sweeps.analysis.ratios import Ratio
    from sweeps.analysis.scaling import Scaling

_QUICKER = 1.25


def pick(sweep: Sweep, best: Sequence[Best]) -> Best:
    """The best of all groups. Of a front, the setting nearest to the best of every objective."""
    if not sweep.other_objectives:
        top = min(best, key=lambda one: (_is_shaky(one), sweep.objective.loss(one.value)))
        return next((one for one in best if _is_quicker_equal(sweep, one, top)), top)
    columns = [[goal.loss(one.values[goal.metric]) for one in best] for goal in sweep.objectives]
    ends = [(min(column), max(column)) for column in columns]
    shares = [
        [(loss - low) / (high - low or 1) for loss in column] for column, (low, high) in zip(columns, ends, strict=True)
    ]
    return min(zip(best, zip(*shares, strict=True), strict=True), key=lambda pair: math.hypot(*pair[1]))[0]


def _is_quicker_equal(sweep: Sweep, one: Best, top: Best) -> bool:
    """AMP is chosen for its speed, so where it leaves the objective within the noise, time decides."""
    differing = [key for key in sweep.compare if not same_value(one.group[key], top.group[key])]
    is_quicker = _QUICKER * one.setting.means.get("seconds", math.inf) < top.setting.means.get("seconds", 0)
    return differing == [sweep.roles.get("amp")] and is_quicker and not _is_shaky(one) and _is_tie(top.lead_over(one))


def _is_shaky(best: Best) -> bool:
    return bool(best.setting.failed or best.setting.missing)


def about_choice(sweep: Sweep, best: Sequence[Best], chosen: Best) -> Iterator[str]:
    """What needs no model."""
    use = f"Use {label(chosen.params)} (trial {chosen.trial})" if chosen.params else "There is one setting"
    measured = f"the mean of {chosen.n} runs" if chosen.n > 1 else "a single run"
    allowed = " that meets `require`" if sweep.require else ""
    if sweep.other_objectives:
        yield f"{use}: {label(chosen.values)}, {measured}."
        if len(best) == 1:
            yield f"No other setting{allowed} beats it on any objective."
        else:
            yield (
                f"Of the {len(best)} settings on the front it comes nearest to the best of every objective. "
                "Take another below if one objective matters more, or put a limit under `require`."
            )
        yield from _about_own(sweep, best, chosen)
        return
    interval = f", 95% interval {span(chosen.interval, '.5g')}" if chosen.interval else ""
    loss, metric = sweep.objective.loss, sweep.objective.metric
    is_top = all(loss(chosen.value) <= loss(one.value) or _is_shaky(one) for one in best)
    why = f"it has the best {metric}" if is_top else f"it is quicker, and within the noise of the best {metric}"
    yield f"{use}: {why}{allowed}, {'' if is_top else 'with '}{spelled(chosen.value)} ({measured}{interval})."
    if sweep.require and chosen.settings:
        yield from _price_of_require(sweep, chosen)
    yield from _about_lead(sweep, chosen)
    yield from _about_own(sweep, best, chosen)
    if others := [one for one in best if one is not chosen]:
        second = pick(sweep, others)
        lead = chosen.lead_over(second)
        close = f" {label(second.group)} comes within the noise of it." if _is_tie(lead) else ""
        yield f"For another {' or '.join(sweep.compare)}, use its row below.{close}"


def _is_tie(lead: Lead) -> bool:
    return lead.interval is not None and lead.verdict != "better"


def _price_of_require(sweep: Sweep, chosen: Best) -> Iterator[str]:
    metric, loss = sweep.objective.metric, sweep.objective.loss
    top = min(chosen.settings, key=lambda one: loss(one.means[metric]))
    if not top.feasible:
        yield f"Trial {top.record.number} reached {spelled(top.means[metric])}, but does not meet `require`."


def _about_lead(sweep: Sweep, chosen: Best) -> Iterator[str]:
    if chosen.ties:
        yield about_ties(chosen)
    elif chosen.leads and chosen.leads[0].interval:
        lead = chosen.leads[0]
        yield f"It beats the runner-up, trial {lead.other.number}, by {_margin(sweep, lead)}."
    elif chosen.leads and not chosen.seed_ignored:
        lead = chosen.leads[0]
        yield (
            f"Its lead of {abs(lead.difference):.3g} over trial {lead.other.number} may be luck: single runs cannot "
            "be told apart. `repeats: {top: 3, runs: 3}` would tell."
        )


def about_ties(best: Best) -> str:
    trials = [lead.other.number for lead in best.ties]
    where = f" for {label(best.group)}" if best.group else ""
    return (
        f"The leaders{where} cannot be told apart: trial{'s' * (len(trials) > 1)} {some(trials)} "
        f"lie{'s' * (len(trials) == 1)} within the noise of trial {best.trial}. More runs of each would tell."
    )


def _about_own(sweep: Sweep, best: Sequence[Best], chosen: Best) -> Iterator[str]:
    if chosen.baseline is None:
        return
    own, gain = f"your own setting ({chosen.baseline.baseline})", chosen.gain
    if chosen.own_setting is None:
        yield f"Trial {chosen.baseline.number}, {own}, has no result: {chosen.baseline.outcome}."
    elif gain is None:
        yield f"That is {own}: nothing beat it."
    elif not chosen.own_setting.feasible:
        yield f"It replaces {own}, which does not meet `require`."
    elif sweep.other_objectives:
        yield from _about_own_and_front(
            sweep, [one for one in best if one.group == chosen.group], chosen.own_setting, own
        )
    elif gain.verdict == "better":
        yield f"It beats {own} by {_margin(sweep, gain)}."
    elif gain.interval:
        yield f"It is not shown to beat {own}: the gain is {_margin(sweep, gain)}. More runs of both would tell."
    else:
        yield f"It is ahead of {own} by {_margin(sweep, gain)}, but on single runs, so that may be luck."


def _about_own_and_front(sweep: Sweep, front: Sequence[Best], own: Setting, name: str) -> Iterator[str]:
    def is_no_worse(one: Best) -> bool:
        pairs = ((goal, one.setting.means[goal.metric], own.means.get(goal.metric)) for goal in sweep.objectives)
        return all(theirs is not None and goal.loss(value) <= goal.loss(theirs) for goal, value, theirs in pairs)

    if any(one.setting is own for one in front):
        yield f"Trial {own.record.number}, {name}, is on the front too."
    elif better := list(filter(is_no_worse, front)):
        values = label({goal.metric: own.means[goal.metric] for goal in sweep.objectives})
        yield f"Trial {pick(sweep, better).trial} matches or beats {name} on every objective. Yours has {values}."


def _margin(sweep: Sweep, lead: Lead) -> str:
    """Turned so that a gain is positive."""
    gain = f"{-sweep.objective.loss(lead.difference):.3g}"
    if lead.interval is None:
        return gain
    low, high = sorted(-sweep.objective.loss(end) for end in lead.interval)
    return f"{gain} (95% interval {span((low, high), '.3g')})"


def about_fits(sweep: Sweep, winners: Sequence[Best], scalings: "Sequence[Scaling]") -> Iterator[str]:
    """A fitted best value is a second answer wherever its interval excludes the winner's."""
    won = {cell_of(best.group, sweep.compare): best for best in winners}
    apart = [
        f"{key}={one.value:.3g} at {label(one.group)}"
        for key, optima in {one.axis.tuned_key: one.optima for one in scalings}.items()
        for one in optima
        if (best := won.get(cell_of(one.group, sweep.compare)))
        and not one.interval[0] <= best.params.get(key, one.value) <= one.interval[1]
    ]
    if apart:
        yield (
            f"A curve through all trials peaks beside the winner ({some(apart, '; ')}). "
            "Use the winner's, because it was run and the peak is an estimate; `sweep add` can try the peak."
        )


def about_amp(sweep: Sweep, effect: "Effect", chosen: Best, time: "Ratio | None", memory: "Ratio | None") -> str:
    """Whether mixed precision is worth it."""
    change = effect.overall
    if change.difference is None:
        return f"{effect.key} cannot be judged: only one of its values has a result."
    off, on, difference, interval = change.first, change.last, change.difference, change.interval
    costs = {name: ratio for name, ratio in (("time", time), ("memory", memory)) if ratio}
    if on is False:  # the choices were written as [true, false]
        off, on, difference, interval = on, off, -difference, interval and (-interval[1], -interval[0])
        costs = {name: ratio.inverse() for name, ratio in costs.items()}
    saves = any(ratio.direction < 0 for ratio in costs.values())
    wastes = any(ratio.direction > 0 for ratio in costs.values())
    # Nothing says that a difference with no interval is small, so against a cost it counts as it stands.
    counts = change.verdict != "inconclusive" if interval else saves or wastes
    loss = sweep.objective.loss(difference) if counts else 0
    gains, loses = saves or loss < 0, wastes or loss > 0
    verdict = {
        (True, False): "is worth it",
        (False, True): "is not worth it",
        (True, True): "is a trade-off",
        (False, False): "makes no clear difference",
    }[gains, loses]
    taken = " and ".join(
        f"{ratio.ratio:.2f} times the {name}" + (f" ({span(ratio.interval, '.2f')})" if ratio.interval else "")
        for name, ratio in costs.items()
    )
    text = (
        f"{label({effect.key: on})} {verdict}: against {spelled(off)}, it {taken and f'takes {taken}, and '}"
        f"changes {sweep.objective.metric} by {difference:+.3g} ({span(interval, '+.3g') or 'which may be luck'})."
    )
    better = on if gains else off
    if gains != loses and (saves or wastes) and not same_value(chosen.params.get(effect.key), better):
        text += f" If time or memory counts, change {effect.key} to {spelled(better)} in the setting above."
    return text
