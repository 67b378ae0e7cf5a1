"""The arithmetic of `expr`, `when` and `constraints`, evaluated by simpleeval."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import simpleeval

from sweeps.core.errors import SpecError, did_you_mean

MAX_LENGTH = 1000
MAX_POWER_BITS = 4096

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max, round, int, float)},
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
}
_LITERALS = {"true": "True", "false": "False", "null": "None", "True": "True", "False": "False", "None": "None"}
_KEYWORDS = {"and", "or", "not", "in", "if", "else", "is"}
_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|\.?\d[\w.]*  # text and numbers, left as they are
    |\$\{(?P<braced>[^{}]+)\}
    |(?P<name>[^\W\d]\w*(?:\.\w+)*)(?P<call>\s*\()?""",
    re.VERBOSE,
)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.List, ast.Tuple, ast.Call, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop),
)


class Inactive(Exception):
    """The answer depends on a parameter that this trial does not have."""


class Unworkable(SpecError):
    """An expression failed at a trial's values."""

    expression = ""


class Undefined(Unworkable):
    """The arithmetic has no answer at these values, as in a division by zero."""


def names_in(text: str) -> tuple[str, ...]:
    """The keys that an expression reads. Raises SpecError if it is not arithmetic."""
    return _parse(text)[1]


def is_condition(text: str) -> bool:
    """Whether it is true or false of numbers: it compares, and holds no text."""
    tree = _parse(text)[0]
    has_text = any(
        isinstance(node, ast.Constant) and not isinstance(node.value, int | float) for node in ast.walk(tree)
    )
    return not has_text and any(isinstance(node, ast.Compare) for node in ast.walk(tree))


def evaluate(text: str, values: Mapping[str, Any]) -> Any:
    tree, names = _parse(text)
    given = {f"v{index}": values[name] for index, name in enumerate(names) if name in values}
    try:
        result = _Evaluator(_OPERATORS, FUNCTIONS, given).eval(text, previously_parsed=tree)
        if isinstance(result, complex) or (isinstance(result, float) and math.isnan(result)):
            raise ArithmeticError("the result is not a real number")
    except (ArithmeticError, ValueError, TypeError, simpleeval.InvalidExpression) as error:
        at = ", ".join(f"{name}={values[name]!r}" for name in names if name in values)
        kind = Unworkable if isinstance(error, TypeError) else Undefined
        failure = kind(f"cannot work out {text!r}{' at ' if at else ''}{at}: {error}")
        failure.expression = text
        raise failure from None
    return result


def holds(text: str, values: Mapping[str, Any], if_inactive: bool) -> bool:
    try:
        return bool(evaluate(text, values))
    except Inactive:
        return if_inactive


def with_constants(text: str, constants: Mapping[str, Any]) -> str:
    """The expression with these keys' values written out."""

    def written(key: str, token: str) -> str:
        if key not in constants:
            return token
        return f"({constants[key]!r})" if repr(constants[key]).startswith("-") else repr(constants[key])

    return _replace_keys(text, written)


def _replace_keys(text: str, replace: Callable[[str, str], str]) -> str:
    def token(match: re.Match[str]) -> str:
        key = match["braced"] or match["name"]
        if not key or match["call"] or match[0] in _KEYWORDS:
            return match[0]
        return _LITERALS.get(match[0]) or replace(key, match[0])

    return _TOKEN.sub(token, text)


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[ast.expr, tuple[str, ...]]:
    if len(text) > MAX_LENGTH:
        raise SpecError(f"an expression may have {MAX_LENGTH} characters, and this one has {len(text)}")
    # Keys such as `optimizer.lr` and `lambda` are not Python names, so each gets one.
    aliases: dict[str, str] = {}
    source = _replace_keys(text, lambda key, _: aliases.setdefault(key, f"v{len(aliases)}"))
    try:
        tree = ast.parse(" ".join(source.strip().splitlines()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = " Compare with ==." if re.search(r"(?<![=!<>])=(?!=)", text) else ""
        raise SpecError(f"{text!r} is not an expression such as `lr / 100` or `optimizer == 'sgd'`.{hint}") from None
    for node in ast.walk(tree):
        _refuse_unless_arithmetic(node, text)
    return tree, tuple(aliases)


def _refuse_unless_arithmetic(node: ast.AST, text: str) -> None:
    if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS)
        raise SpecError(f"{text!r} calls {name}; the only functions are {', '.join(FUNCTIONS)}.{hint}")
    if not isinstance(node, _SYNTAX):
        hint = " Write a power as **." if isinstance(node, ast.BitXor) else ""
        raise SpecError(f"{text!r} is not arithmetic: use + - * / // % **, comparisons, and, or, not, if-else.{hint}")


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (base.bit_length() - 1) * exponent > MAX_POWER_BITS:
        raise OverflowError("the power is too large")
    return base**exponent


def _on_numbers(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Python would repeat or format a text where the user expects a product or a remainder."""

    def checked(left: Any, right: Any) -> Any:
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise TypeError(f"{left!r} and {right!r} are not both numbers")
        return function(left, right)

    return checked


_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    ast.Pow: _power,
    ast.Mult: _on_numbers(operator.mul),
    ast.Mod: _on_numbers(operator.mod),
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
}


class _Evaluator(simpleeval.SimpleEval):
    def __init__(self, operators: dict, functions: dict, names: dict) -> None:
        super().__init__(operators, functions, names)
        self.nodes[ast.List] = self.nodes[ast.Tuple] = lambda node: [self._eval(item) for item in node.elts]

    def _eval_name(self, node: ast.Name) -> Any:
        if node.id not in self.names:
            raise Inactive
        return self.names[node.id]

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        """An inactive operand matters only if no other one settles the answer."""
        unknown, result = False, None
        for operand in node.values:
            try:
                result = self._eval(operand)
            except Inactive:
                unknown = True
                continue
            if bool(result) == isinstance(node.op, ast.Or):
                return result
        if unknown:
            raise Inactive
        return result
