"""The findings in words and tables. A section with nothing to say is None."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from sweeps.analysis.best import Best
from sweeps.analysis.cells import is_fraction, label, size_keys, span, spelled, tuned_keys
from sweeps.analysis.findings import Findings
from sweeps.definition.ranking import judged_metrics, seed_keys
from sweeps.ui.report.blocks import ReportSection, Table, bounded
from sweeps.ui.terminal import duration

if TYPE_CHECKING:
    from sweeps.analysis.effects import Contrast
    from sweeps.analysis.prediction import Estimate, SizePrediction
    from sweeps.analysis.scaling import Scaling

_BEATEN = {"better": "yes", "worse": "no", "inconclusive": "not clearly"}


def headline(findings: Findings) -> str:
    goals = ", ".join(f"{one.goal} {one.metric} ({one.aggregate})" for one in findings.sweep.objectives)
    rules = "".join(f", require {rule}" for rule in findings.sweep.require)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in findings.outcomes.items())
    total = len(findings.records)
    trials = f"{total} trial{'s' * (total != 1)}" + (f": {counts}" if counts else "")
    return f"{goals}{rules}; {trials}"


def doubts_section(findings: Findings) -> ReportSection | None:
    messages = [doubt.message for doubt in findings.doubts]
    return ReportSection("Doubts: the winner may be an artefact", messages) if messages else None


def recommendation_section(findings: Findings, fitted: bool = True) -> ReportSection | None:
    return ReportSection("Recommendation", findings.recommendation(fitted)) if findings.best else None


def best_section(findings: Findings) -> ReportSection | None:
    sweep, winners = findings.sweep, findings.best
    if not winners:
        return None
    keys, (metric, *others) = [*sweep.compare, *tuned_keys(sweep)], judged_metrics(sweep)
    header = [*keys, metric, "95% interval", *others, "runs", "trial", "your variant", "its result", "beaten"]
    is_repeated = any(best.n > 1 for best in winners)
    rows = [
        [
            *(spelled(best.params[key]) if key in best.params else None for key in keys),
            best.value,
            span(best.interval, ".5g"),
            *map(best.values.get, others),
            best.n if is_repeated else None,
            best.trial,
            *_own_variant(best),
        ]
        for best in winners
    ]
    notes = []
    if any(best.n == 1 for best in winners):
        which = "Values with runs = 1" if is_repeated else "These"
        notes.append(f"{which} are single runs, and the best of several is partly luck.")
    if seeds := seed_keys(sweep):
        notes.append(f"Settings are ranked by their mean over {' and '.join(seeds)}, which is not tuned.")
    if sweep.base and any(best.baseline and best.baseline.baseline != sweep.base for best in winners):
        notes.append(f"Your variants give only these keys. Every other setting is {sweep.base}'s.")
    if any(best.setting.repeats and len(best.settings) > 1 for best in winners):
        notes.append("A repeated winner's value is the mean of its fresh runs, without those that it was picked for.")
    title = "The front: no other setting beats one of these on every objective"
    return ReportSection(title if sweep.other_objectives else "Best settings", [*bounded(header, rows), *notes])


def _own_variant(best: Best) -> tuple[str | None, Any, str | None]:
    own, gain = best.baseline, best.gain
    if own is None or best.sweep.other_objectives:  # one objective cannot say who beats whom
        return None, None, None
    differing = label({key: value for key, value in own.params.items() if best.params.get(key, value) != value})
    beaten = _BEATEN[gain.verdict] if gain and gain.interval else None
    if best.own_setting and not best.own_setting.feasible:
        beaten = "it breaks require"
    result = own.outcome if best.baseline_value is None else best.baseline_value
    return f"{own.baseline} ({differing or 'the winner'})", result, beaten


def scaling_section(findings: Findings, brief: bool = False) -> ReportSection | None:
    if not findings.axes:
        return None
    title = "Scaling"
    if not findings.scalings:
        sizes = " or ".join(dict.fromkeys(size for size, _ in findings.axes))
        return ReportSection(title, [f"No exponent: it takes two values of {sizes} with trials around their best."])
    blocks: list[str | Table] = [line for one in findings.scalings for line in _about_scaling(findings, one, brief)]
    if sizes := " ".join(f"{key}=VALUE" for key in findings.sweep.compare if size_keys(findings.sweep)):
        blocks.append(f"For a size that was not run: sweep predict {findings.sweep.name} {sizes}")
    tables = {one.axis.tuned_key: one.optima for one in reversed(findings.scalings) if not brief}
    for key, optima in reversed(tables.items()):
        rows = [[*map(spelled, one.group.values()), f"{one.value:.3g}", span(one.interval, ".3g")] for one in optima]
        blocks += bounded([*optima[0].group, f"{key} at the fitted peak", "95% interval"], rows)
    return ReportSection(title, blocks)


def _about_scaling(findings: Findings, scaling: "Scaling", brief: bool) -> Iterator[str]:
    from sweeps.analysis.scaling import RULES

    size = scaling.axis.key
    yield (
        f"The best {scaling.axis.tuned_key} goes as {size}^{scaling.exponent:.2f} "
        f"(95% interval {span(scaling.interval, '.2f')}) "
        f"from {spelled(scaling.fitted[0])} to {spelled(scaling.fitted[-1])}."
    )
    if scaling is findings.lr_scaling and all(map(scaling.allows, RULES)):
        yield "The trials cannot tell linear (1) from square-root (0.5) scaling."
    elif scaling is findings.lr_scaling:
        verdicts = (
            f"{'includes' if scaling.allows(rule) else 'excludes'} {rule} scaling ({exponent:g})"
            for rule, exponent in RULES.items()
        )
        yield f"The interval {' and '.join(verdicts)}."
    if scaling.breaks_at is not None:
        yield f"The law stops holding at {size}={spelled(scaling.breaks_at)}."
    elif not brief and len(scaling.fitted) < 4:
        yield f"It takes four values of {size} to see where the law stops holding."


def prediction_sections(findings: Findings, prediction: "SizePrediction") -> list[ReportSection | None]:
    def row(name: str, estimate: "Estimate", style: str) -> list[Any]:
        ends = estimate.interval and [end if isinstance(end, int) else f"{end:{style}}" for end in estimate.interval]
        return [name, spelled(estimate.value), ends and f"{ends[0]} to {ends[1]}"]

    rows = [row(key, estimate, ".3g") for key, estimate in prediction.params.items()]
    rows.append(row(f"expected {findings.sweep.objective.metric}", prediction.objective, ".5g"))
    return [
        ReportSection(f"Prediction for {label(prediction.at)}", bounded(["", "value", "95% interval"], rows)),
        ReportSection("Warnings", prediction.warnings) if prediction.warnings else None,
    ]


def effects_section(findings: Findings, brief: bool = False) -> ReportSection | None:
    if not findings.effects:
        return None
    fraction = is_fraction(findings.sweep, findings.records)
    rows = []
    for key, effect in findings.effects.items():
        ratios = [ratio and f"x{ratio.ratio:.2f}" for ratio in findings.ratios[key]]
        if len(effect.pooled) > 1:
            rows.append([*_effect_row(key, f"mean of {len(effect.pooled)} groups", effect.overall, fraction), *ratios])
        for one in effect.groups:
            is_headline = effect.pooled == [one.group]
            if is_headline or not brief:
                row = _effect_row(key, label(one.group) or None, one, fraction)
                rows.append([*row, *(ratios if is_headline else [None, None])])
    header = ["key", "change", "at", "difference", "95% interval", "verdict", "from", "time", "memory"]
    unit = ", in points (hundredths)" if fraction else ""
    note = f"The change in {findings.sweep.objective.metric}{unit}, with each value at its own best settings."
    return ReportSection("Effects", [*bounded(header, rows), note])


def _effect_row(key: str, where: str | None, contrast: "Contrast", fraction: bool) -> list[Any]:
    scale, unit = (100, " points") if fraction else (1, "")
    difference, interval = contrast.difference, contrast.interval
    return [
        key,
        f"{spelled(contrast.first)} -> {spelled(contrast.last)}",
        where,
        None if difference is None else f"{difference * scale:+.3g}{unit}",
        span(interval and (interval[0] * scale, interval[1] * scale), "+.3g"),
        contrast.verdict,
        contrast.basis,
    ]


def speed_section(findings: Findings) -> ReportSection | None:
    speed, metric = findings.speed, findings.sweep.objective.metric
    if not speed.front:
        return None
    header = [*speed.groups[0].group, "time a trial", "epochs/s", speed.throughput_series or "", "GPU memory (MB)"]
    rows = [
        [
            *map(spelled, one.group.values()),
            _time(one.seconds),
            one.epochs_per_second and f"{one.epochs_per_second:.3g}",
            one.throughput,
            one.peak_gpu_memory_mb,
            _time(one.seconds_to_target),
        ]
        for one in speed.groups
    ]
    front = [[record.number, _time(record.seconds), record.value, label(record.params)] for record in speed.front]
    return ReportSection(
        "Throughput and time to target",
        [
            *bounded([*header, f"winner's time to target {spelled(speed.target)}"], rows),
            f"The front of {metric} against time: no quicker trial is as good as these.",
            *bounded(["trial", "time", metric, "settings"], front),
        ],
    )


def importance_section(findings: Findings) -> ReportSection | None:
    title = "Parameter importance"
    if findings.importance:
        rows = [[key, f"{share:.0%}"] for key, share in findings.importance.items()]
        return ReportSection(
            title, [Table(["parameter", "share"], rows), "These hold for the settings that were tried."]
        )
    if findings.best and len(findings.sweep.space.searched) > 1:
        return ReportSection(title, ["The trials are too few, or too noisy, to rank the parameters."])
    return None


def failures_section(findings: Findings) -> ReportSection | None:
    rows = [[one.outcome, len(one.trials), _ranges(one.trials), one.cause[:300] or None] for one in findings.failures]
    return ReportSection("Failures", bounded(["outcome", "count", "trials", "cause"], rows) if rows else ["None."])


def cost_section(findings: Findings) -> ReportSection:
    costs, pruned = findings.costs, sum(findings.outcomes.get(name, 0) for name in ("pruned", "paused"))
    line = f"Spent {costs.gpu_hours:.3g} GPU hours, in {duration(costs.trial_hours * 3600)} of trials."
    if not pruned:
        return ReportSection("Cost", [f"{line} No trial was pruned, so none were saved."])
    saved = f"{costs.gpu_hours_saved:.3g} GPU hours ({duration(costs.trial_hours_saved * 3600)} of trials)"
    return ReportSection("Cost", [f"{line} Pruning {pruned} saved about {saved}."])


def warnings_section(findings: Findings) -> ReportSection | None:
    return ReportSection("Warnings", findings.warnings) if findings.warnings else None


def _ranges(numbers: Sequence[int]) -> str:
    """All of them, as `1, 4-9`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)
