"""What is scored. The only place that knows the goal's sign."""

from dataclasses import dataclass
from typing import Any, Literal

# What the worker measures. An objective or a requirement may name these as it names a metric.
MEASURED = ("seconds", "peak_gpu_memory_mb")


@dataclass(frozen=True)
class Objective:
    metric: str
    goal: Literal["minimize", "maximize"] = "minimize"
    aggregate: str = "last"
    target: float | None = None  # the sweep ends once a trial reaches it

    @property
    def maximize(self) -> bool:
        return self.goal == "maximize"

    def loss(self, value: Any) -> Any:
        """A number or an array, turned so that lower is better. Turning it twice gives it back."""
        return -value if self.maximize else value

    def is_reached_by(self, value: float | None) -> bool:
        return self.target is not None and value is not None and self.loss(value) <= self.loss(self.target)
