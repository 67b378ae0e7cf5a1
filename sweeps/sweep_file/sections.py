"""What every mapping of a sweep file shares: known keys only, and numbers that are numbers."""

import datetime
import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.expressions import names_in
from sweeps.definition.validation import ValidationErrors, shown


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    advice: ClassVar[dict[str, str]] = {}  # for keys that people bring from other tools or other places
    shorthand: ClassVar[str | None] = None  # the key that a bare text stands for

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if cls.shorthand and isinstance(given, str):
            return {cls.shorthand: given}
        if not isinstance(given, Mapping):
            return given
        if unknown := [str(key) for key in given if key not in cls.model_fields]:
            raise ValidationErrors(*(((key,), f"unknown key.{cls._advise(key)}") for key in unknown))
        # A key with nothing after it is as good as absent, but null is a fine fixed value.
        return {key: value for key, value in given.items() if value is not None or key == "value"}

    @classmethod
    def _advise(cls, key: str) -> str:
        if key in cls.advice:
            return f" {cls.advice[key]}"
        if key.count(")") > key.count("(") or key.count("]") > key.count("["):
            return " Inside { }, put quotes round an expression that holds a comma."
        if ":" in key:
            return " Put a space after the colon."
        return did_you_mean(key, cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."


def plain(value: Any) -> Any:
    """The value in JSON's types; Python callers bring tuples, paths and arrays, and YAML brings dates."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike | datetime.date):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise SpecError(f"{shown(value)} cannot be given to a program; use a number, text, a list or a mapping")


def as_text(value: Any) -> Any:
    """YAML reads the 3 of `--epochs, 3` as a number."""
    value = value if isinstance(value, Mapping | list) else plain(value)
    if isinstance(value, str) and "\0" in value:
        raise SpecError("text cannot hold a NUL character")
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def as_number(value: Any) -> int | float:
    """Keeps an integer an integer."""
    number = plain(value)
    if isinstance(number, str):
        try:
            number = int(number) if number.lstrip("+-").isdigit() else float(number)
        except ValueError:
            raise SpecError(f"must be a number, not {shown(value)}") from None
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise SpecError(f"must be a number, not {shown(value)}")
    if not -math.inf < number < math.inf or abs(number) > 1e300:
        raise SpecError(f"must be a finite number, not {shown(value)}")
    return number


def _arithmetic(text: str) -> str:
    names_in(text)
    return text


NUMBER = BeforeValidator(as_number)
Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Number = Annotated[int | float, NUMBER]
Expression = Annotated[Text, AfterValidator(_arithmetic)]
