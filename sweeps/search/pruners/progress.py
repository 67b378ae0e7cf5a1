"""How far a trial has come, in a unit that means the same at every batch size."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from sweeps.core.events import Point
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.sweep import Sweep
from sweeps.search.window import batch_size_of, role_value

Unit = Literal["epochs", "samples", "values"]
Ladder = Callable[[float], float]  # the first rung above a distance

RECENT_VALUES = 5


class Standing(NamedTuple):
    """A trial at a rung. Lower is better."""

    rung: float
    value: float
    recent: float  # the best of the last few
    best: float


def every_rung(distance: float) -> float:
    """Rungs about a fifth apart: each of the first eight epochs, then 10, 12, 14, 16, 20 and so on."""
    if distance < 1 / 256:
        return 1 / 256
    spacing = 2.0 ** (math.floor(math.log2(distance)) - 2)
    if distance >= 1:
        spacing = max(spacing, 1)
    return (distance // spacing + 1) * spacing


def unit_of(curve: list[Point], ended: bool) -> Unit | None:
    """None until the curve shows whether its epochs tell its points apart."""
    if not curve or (len(curve) == 1 and not ended and None not in (curve[0].epoch, curve[0].step)):
        return None
    first, second = curve[0], curve[min(1, len(curve) - 1)]
    if first.epoch is not None and not (first.epoch == second.epoch and first.step != second.step):
        return "epochs"
    return "values" if first.step is None else "samples"


class TrialProgress:
    """Follows one trial's curve, reading each point once."""

    def __init__(self, sweep: Sweep, record: TrialRecord, unit: Unit, ladder: Ladder) -> None:
        self.unit = unit
        self.record, self.number = record, record.number
        self.group = sweep.group_of(record.params)
        self.standings: list[Standing] = []
        self.distance = -math.inf
        self.value = self.best = math.inf
        self.epochs = 0.0  # a curve without epochs counts its values instead
        self._loss = sweep.objective.loss
        self._ladder = ladder
        self._batch_size = batch_size_of(sweep, record.params) or 1
        self._warmup = role_value(sweep, "warmup", record.params)
        self._warmup_key = sweep.roles.get("warmup", "").lower()
        self._first = record.curve[0]
        self._last = self._first
        self._read = 0
        self._earlier_steps = 0.0
        self._recent: deque[float] = deque(maxlen=RECENT_VALUES)

    def follows(self, curve: list[Point]) -> bool:
        """False once the curve has started again as another series."""
        return len(curve) >= max(self._read, 1) and curve[0] == self._first

    def advance(self, curve: list[Point]) -> list[Standing]:
        """Reads the new points, and returns the rungs that they passed."""
        passed = [standing for point in curve[self._read :] for standing in self._step_to(point)]
        self._read = len(curve)
        self.standings += passed
        return passed

    def _step_to(self, point: Point) -> Iterator[Standing]:
        distance = self._distance_of(point)
        self._last = point
        if distance is None:
            return
        before, previous = self.distance, self.value
        self.value = self._loss(point.value) if math.isfinite(point.value) else math.inf
        self.epochs = point.position + 1 if point.epoch is None else point.epoch
        self.distance = max(distance, before)
        rung = self._ladder(before if before > -math.inf else math.nextafter(distance, -math.inf))
        while rung <= distance:
            value = self.value
            if rung < distance and math.isfinite(previous + value):
                value = previous + (value - previous) * (rung - before) / (distance - before)
            yield Standing(rung, value, min([value, *list(self._recent)[1 - RECENT_VALUES :]]), min(value, self.best))
            rung = self._ladder(rung)
        self.best = min(self.best, self.value)
        self._recent.append(self.value)

    def _distance_of(self, point: Point) -> float | None:
        if self.unit == "values":
            return point.position + 1
        counter = point.epoch if self.unit == "epochs" else point.step
        if counter is None or not math.isfinite(counter):
            return None
        if self._last.step is not None and point.step is not None and point.step < self._last.step:
            self._earlier_steps += self._last.step  # the trainer counts steps from the start of each epoch
        return counter if self.unit == "epochs" else (self._earlier_steps + counter) * self._batch_size

    def warmup_ends(self, run_length: float | None) -> float:
        """The distance at which the warmup is over; `run_length` is that of a whole run.

        A warmup that the curve's counters cannot place is taken to last half the run.
        """
        warmup, key = self._warmup, self._warmup_key
        if not warmup or str(warmup).lower() in ("none", "false"):
            return -math.inf
        whole = math.inf if run_length is None else run_length
        if not isinstance(warmup, int | float) or not is_number(warmup):
            return whole / 2
        in_epochs, in_steps = "epoch" in key, bool(re.search("step|iter|update|batch", key))
        if not in_epochs and warmup < 1:
            return warmup * whole
        epochs, step = self._last.epoch, self._last.step
        if epochs is None and step is None and not in_steps:
            epochs = self.epochs
        if not in_epochs and not in_steps and epochs:
            in_epochs = warmup < whole / self.distance * epochs
        if in_epochs and epochs:
            return warmup * self.distance / epochs
        if not in_epochs and step:
            return warmup * self.distance / (self._earlier_steps + step)
        return whole / 2
