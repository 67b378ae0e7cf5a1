"""The learning rates on offer, and where the best is expected before any trial."""

import math
from typing import Any, NamedTuple

from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep
from sweeps.search.encoding import Encoding
from sweeps.search.window import TAIL, batch_size_of, lr_extent

USUAL_SLOPE = 0.5  # between no scaling and linear scaling


class Guess(NamedTuple):
    """In log learning rate, at the middle batch size."""

    centre: float
    spread: float
    slope: float


class Rates:
    def __init__(self, sweep: Sweep, encoding: Encoding) -> None:
        extent = lr_extent(sweep)
        assert extent is not None
        self._sweep = sweep
        self._encoding = encoding
        self._parameter = sweep.space.searched[encoding.lr_key]
        self._bounds = math.log(extent[0]), math.log(extent[1])
        self.slides = bool(sweep.lr_slide and encoding.batch_key)

    def window(self, batch: float) -> tuple[float, float]:
        """The log learning rates that are searched at a batch size until the evidence points elsewhere."""
        if not self.slides:
            return self._bounds
        low, high = self._sweep.lr_window(math.exp(batch + self._encoding.middle))
        return math.log(low), math.log(high)

    def guess(self) -> Guess:
        low, high = self.window(0)
        rule = self._sweep.lr_rule
        spread = max((high - low) / 4, 0.5)
        size = math.exp(self._encoding.middle) if self._encoding.batch_key else batch_size_of(self._sweep, {})
        if rule is None or not size or min(rule.base_lr, rule.base_batch_size) <= 0:
            return Guess((low + high) / 2, spread, self._sweep.lr_slide or USUAL_SLOPE)
        centre = math.log(rule.base_lr) + rule.exponent * math.log(size / rule.base_batch_size)
        return Guess(min(max(centre, low), high), spread, rule.exponent)

    def nearest(self, log_lr: float) -> Any:
        parameter, (low, high) = self._parameter, self._bounds
        if isinstance(parameter, Choice):
            return min(parameter.choices, key=lambda choice: abs(math.log(choice) - log_lr))
        # Three digits tell rates apart more finely than any training run can, and are fit to paste into a config.
        digits = 3 if high - low > 0.5 else 6
        wanted = float(f"{math.exp(min(max(log_lr, low - 1), high + 1)):.{digits}g}")
        if isinstance(parameter, Range) and not (parameter.step or parameter.integer):
            return float(min(max(wanted, parameter.low), parameter.high))
        edge = 0 if isinstance(parameter, Range) else TAIL
        return parameter.from_unit(min(max(parameter.to_unit(wanted), edge), 1 - edge))
