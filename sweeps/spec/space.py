"""A search space: its parameters, and the constraints among them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Parameter(Frozen):
    when: str | None = None
    flag: str | None = None
    false_flag: str | None = None
    new: bool = False


class Choice(_Parameter):
    kind: Literal["choice"] = "choice"
    choices: tuple[Any, ...]
    weights: tuple[float, ...] | None = None


class Range(_Parameter):
    kind: Literal["range"] = "range"
    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None
    integer: bool = False


class Distribution(_Parameter):
    """The W&B distributions that a Range cannot express."""

    kind: Literal["distribution"] = "distribution"
    family: Literal["uniform", "log_uniform", "normal", "log_normal", "beta"]
    arguments: tuple[float, float]
    q: int | float | None = None


class Fixed(_Parameter):
    kind: Literal["fixed"] = "fixed"
    value: Any


class Computed(_Parameter):
    kind: Literal["computed"] = "computed"
    expr: str


Searched = Choice | Range | Distribution
Parameter = Annotated[Choice | Range | Distribution | Fixed | Computed, Field(discriminator="kind")]


class Space(Frozen):
    parameters: dict[str, Parameter]  # each after those that its `when` or `expr` reads
    constraints: tuple[str, ...] = ()
