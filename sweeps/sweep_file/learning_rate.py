"""How the searched learning rates move with the batch size."""

import math

from sweeps.configs import Derivation
from sweeps.definition.space import Range
from sweeps.definition.sweep import LrRule, Sweep
from sweeps.sweep_file.schema import LR_RULES, Spec

NARROWEST_WINDOW = 1 / 4  # of a stated range, on a log scale


def with_lr_rule(sweep: Sweep, spec: Spec, derivation: Derivation | None, warnings: list[str]) -> Sweep:
    key = sweep.roles.get("lr", "")
    if derivation and all(derivation.roles.get(role) == sweep.roles.get(role) for role in ("lr", "batch_size")):
        sweep = sweep.model_copy(update={"lr_rule": derivation.lr_rule})
        if key in derivation.space and key not in spec.space:
            return sweep.model_copy(update={"lr_slide": derivation.lr_slide})
    if spec.lr_rule == "auto":
        return sweep
    return _stated(sweep, LR_RULES[spec.lr_rule] if isinstance(spec.lr_rule, str) else spec.lr_rule, warnings)


def _stated(sweep: Sweep, exponent: float, warnings: list[str]) -> Sweep:
    """The user's own range holds every trial; the rule moves a window inside it."""
    lr, sizes = sweep.space.parameters.get(sweep.roles.get("lr", "")), sweep.batch_size_extent()
    if not (isinstance(lr, Range) and lr.low > 0 and lr.grid() is None and sizes and sizes[0] < sizes[1]):
        if exponent:
            warnings.append(
                "lr_rule has no effect: it needs a positive learning-rate range without a step, and several batch "
                "sizes. If they are there, name their keys under roles"
            )
        return sweep
    steepest = (1 - NARROWEST_WINDOW) * math.log(lr.high / lr.low) / math.log(sizes[1] / sizes[0])
    slide = math.copysign(min(abs(exponent), steepest), exponent)
    if slide != exponent:
        warnings.append(
            f"lr_rule: {sweep.roles['lr']} from {lr.low:g} to {lr.high:g} is too narrow for an exponent of "
            f"{exponent:g} over these batch sizes, so the search moves with {slide:.2g}; widen the range"
        )
    rule = LrRule(exponent=exponent, base_lr=math.sqrt(lr.low * lr.high), base_batch_size=math.sqrt(math.prod(sizes)))
    return sweep.model_copy(update={"lr_rule": sweep.lr_rule or rule, "lr_slide": slide})
