"""The findings in words and tables. A section with nothing to say is None."""

from typing import TYPE_CHECKING, Any

from sweeps.analysis.best import Best
from sweeps.analysis.cells import label, spelled
from sweeps.analysis.findings import Findings
from sweeps.analysis.intervals import Interval
from sweeps.analysis.warnings import some
from sweeps.ui.report.blocks import ReportSection, Table, bounded
from sweeps.ui.terminal import duration

if TYPE_CHECKING:
    from sweeps.analysis.effects import Contrast


def headline(findings: Findings) -> str:
    objective = findings.sweep.objective
    counts = ", ".join(f"{count} {outcome}" for outcome, count in findings.outcomes.items())
    total = len(findings.records)
    trials = f"{total} trial{'s' * (total != 1)}" + (f": {counts}" if counts else "")
    return f"{objective.goal} {objective.metric} ({objective.aggregate}); {trials}"


def doubts_section(findings: Findings) -> ReportSection | None:
    messages = [doubt.message for doubt in findings.doubts]
    return ReportSection("Doubts: the winner may be an artefact", messages) if messages else None


def best_section(findings: Findings) -> ReportSection | None:
    sweep, winners = findings.sweep, findings.best
    if not winners:
        return None
    keys = list(dict.fromkeys([*sweep.compare, *sweep.space.searched]))
    header = [*keys, sweep.objective.metric, "95% interval", "runs", "trial", "your variant", "its result"]
    rows = [
        [
            *(spelled(best.params[key]) if key in best.params else None for key in keys),
            best.value,
            _span(best.interval, ".5g"),
            best.n if any(other.n > 1 for other in winners) else None,
            best.trial,
            *_own_variant(best),
        ]
        for best in winners
    ]
    notes = []
    if any(best.n == 1 for best in winners):
        which = "Values with runs = 1" if any(best.n > 1 for best in winners) else "These"
        notes.append(f"{which} are single runs, and the best of several is partly luck.")
    if sweep.base and any(best.baseline and best.baseline.baseline != sweep.base for best in winners):
        notes.append(f"Your variants give only these keys. Every other setting is {sweep.base}'s.")
    if any(best.value != best.record.value for best in winners):
        notes.append(
            "A repeated winner's value is the mean of its runs, without one that was picked for being the best."
        )
    return ReportSection("Best settings", [*bounded(header, rows), *notes])


def _own_variant(best: Best) -> tuple[str | None, Any]:
    own = best.baseline
    if own is None:
        return None, None
    differing = label({key: value for key, value in own.params.items() if best.params.get(key) != value})
    return f"{own.baseline} ({differing or 'the winner'})", own.outcome if own.value is None else own.value


def scaling_section(findings: Findings, brief: bool = False) -> ReportSection | None:
    if not findings.asks_scaling:
        return None
    title, scaling = "Learning rate against batch size", findings.scaling
    if scaling is None:
        return ReportSection(
            title, ["No exponent: it takes two batch sizes with several trials on both sides of the best."]
        )
    from sweeps.analysis.scaling import RULES

    roles = findings.sweep.roles
    sizes = f"{spelled(scaling.fitted[0])} to {spelled(scaling.fitted[-1])}"
    verdicts = " and ".join(
        f"{'includes' if scaling.allows(rule) else 'excludes'} {rule} scaling ({exponent:g})"
        for rule, exponent in RULES.items()
    )
    lines = [
        f"The best {roles['lr']} goes as {roles['batch_size']}^{scaling.exponent:.2f} "
        f"(95% interval {_span(scaling.interval, '.2f')}) from {sizes}.",
        "The trials cannot tell linear (1) from square-root (0.5) scaling."
        if all(map(scaling.allows, RULES))
        else f"The interval {verdicts}.",
    ]
    if scaling.breaks_at is not None:
        lines.append(f"The law stops holding at {roles['batch_size']}={spelled(scaling.breaks_at)}.")
    if brief:
        return ReportSection(title, lines)
    if scaling.breaks_at is None:
        lines.append(
            "No batch size clearly leaves the law."
            if len(scaling.fitted) > 3
            else "It takes four batch sizes to see where the law stops holding."
        )
    rows = [[*map(spelled, one.group.values()), f"{one.lr:.3g}", _span(one.interval, ".3g")] for one in scaling.optima]
    return ReportSection(
        title, [*lines, *bounded([*scaling.optima[0].group, f"fitted best {roles['lr']}", "95% interval"], rows)]
    )


def effects_section(findings: Findings, brief: bool = False) -> ReportSection | None:
    if not findings.effects:
        return None
    fraction = _is_fraction(findings)
    rows = []
    for key, effect in findings.effects.items():
        if len(effect.pooled) > 1:
            rows.append(_effect_row(key, f"mean of {len(effect.pooled)} groups", effect.overall, fraction))
        if not brief or len(effect.pooled) == 1:
            rows += [_effect_row(key, label(one.group) or None, one, fraction) for one in effect.groups]
    header = ["key", "change", "at", "difference", "95% interval", "verdict", "from"]
    unit = ", in points (hundredths)" if fraction else ""
    note = f"The change in {findings.sweep.objective.metric}{unit}, with each value at its own best settings."
    return ReportSection("Effects", [*bounded(header, rows), note])


def _is_fraction(findings: Findings) -> bool:
    """Whether the objective is a score from 0 to 1, whose differences people give in points."""
    metric = findings.sweep.objective.metric.lower()
    named = any(word in metric for word in ("acc", "auc", "f1", "top", "iou", "precision", "recall"))
    return named and "loss" not in metric and all(0 <= r.value <= 1 for r in findings.records if r.value is not None)


def _effect_row(key: str, where: str | None, contrast: "Contrast", fraction: bool) -> list[Any]:
    scale, unit = (100, " points") if fraction else (1, "")
    difference, interval = contrast.difference, contrast.interval
    return [
        key,
        f"{spelled(contrast.first)} -> {spelled(contrast.last)}",
        where,
        None if difference is None else f"{difference * scale:+.3g}{unit}",
        _span(interval and (interval[0] * scale, interval[1] * scale), "+.3g"),
        contrast.verdict,
        contrast.basis,
    ]


def speed_section(findings: Findings) -> ReportSection | None:
    speed, metric = findings.speed, findings.sweep.objective.metric
    if not speed.front:
        return None
    header = [*findings.sweep.compare, "time a trial", "epochs/s", speed.throughput_series or ""]
    rows = [
        [
            *map(spelled, one.group.values()),
            _time(one.seconds),
            one.epochs_per_second and f"{one.epochs_per_second:.3g}",
            one.throughput,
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
    rows = [[one.outcome, len(one.trials), some(one.trials), one.cause[:300] or None] for one in findings.failures]
    return ReportSection(
        "Failures", bounded(["outcome", "count", "trials", "commonest cause"], rows) if rows else ["None."]
    )


def cost_section(findings: Findings) -> ReportSection:
    costs, pruned = findings.costs, findings.outcomes.get("pruned", 0)
    line = f"Spent {costs.gpu_hours:.3g} GPU hours, in {duration(costs.trial_hours * 3600)} of trials."
    if not pruned:
        return ReportSection("Cost", [f"{line} No trial was pruned, so none were saved."])
    saved = f"{costs.gpu_hours_saved:.3g} GPU hours ({duration(costs.trial_hours_saved * 3600)} of trials)"
    return ReportSection("Cost", [f"{line} Pruning {pruned} saved about {saved}."])


def warnings_section(findings: Findings) -> ReportSection | None:
    return ReportSection("Warnings", findings.warnings) if findings.warnings else None


def _span(interval: Interval | None, style: str) -> str | None:
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else None


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)
