"""Whether a space's expressions can be worked out, and leave room for a trial."""

from collections.abc import Mapping
from typing import Any

from sweeps.definition.expressions import Undefined, Unworkable, holds
from sweeps.definition.space import PROBES, Space
from sweeps.definition.validation import Keys, ValidationErrors, at


def check_feasible(space: Space) -> None:
    with at("space"):
        space.order()
    allowed = False
    for count, drawn in enumerate(space.probes({})):
        if allowed and count > PROBES:
            return
        try:
            allowed |= _is_allowed(space, drawn)
        except Unworkable as error:
            advice = "; rule those values out with a constraint, or guard it with if-else"
            raise ValidationErrors((_place_of(space, error.expression), f"{error}{advice}")) from None
    if not allowed:
        raise ValidationErrors((("constraints",), f"no trial satisfies {' and '.join(space.constraints)}; loosen them"))


def _is_allowed(space: Space, drawn: Mapping[str, Any]) -> bool:
    """Unlike `Space.allows`, lets arithmetic fail only where a constraint rules the trial out."""
    values = space.defined(drawn)
    failure = None
    for constraint in space.constraints:
        try:
            if not holds(constraint, values, if_inactive=True):
                return False
        except Undefined as error:
            failure = error
    if failure:
        raise failure
    space.values(drawn)
    return True


def _place_of(space: Space, expression: str) -> Keys:
    for key, parameter in space.parameters.items():
        for field in ("when", "expr"):
            if getattr(parameter, field, None) == expression:
                return "space", key, field
    return "constraints", space.constraints.index(expression)
