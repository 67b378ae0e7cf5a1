"""What an expression gives, where literals, arithmetic and the usual config classes decide it."""

import ast
import math
import operator
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sweeps.configs.formats.python.values import (
    Function,
    Imported,
    NotKnown,
    Scope,
    Value,
    copied,
    from_python,
    merged,
    plain,
)
from sweeps.configs.formats.text import WorkLimit
from sweeps.configs.formats.tree import Unknown

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_PURE: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (int, float, str, bool, len, min, max, abs, list, tuple, range)},
    **{f"math.{name}": getattr(math, name) for name in ("sqrt", "log", "log2", "exp", "ceil", "floor")},
    "round": lambda number, digits=None: round(number, digits if digits is None else max(digits, -300)),
    "os.path.join": posixpath.join,
}
_MAPPINGS = re.compile(
    r"dict|OrderedDict|\w*(Config|Easy|Attr|Dot)Dict|edict|Dict|CN|CfgNode|\w*Namespace|Munch|create"
)
_WRAPPERS = ("FieldReference", "oneway", "identity")  # of ml_collections: each stands for its argument


class Expressions:
    budget: WorkLimit
    merges_deeply = False  # `update` does, once mmengine has made the dicts its own

    def call(self, function: Function, arguments: list[Value], keywords: dict[Any, Value]) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr, scope: Scope) -> Value:
        self.budget.spend()
        try:
            value = self._value(node, scope)
        except (NotKnown, LookupError, ArithmeticError, TypeError):
            value = Value(Unknown.of(_shown(node)))
        if isinstance(value.data, dict | list) and value.at:
            return value  # the very object, since a later statement may change it
        if isinstance(value.data, dict | list):
            value.at = scope.path, node
            return value
        return replace(value, at=(scope.path, node), birth=object())

    def known(self, node: ast.expr, scope: Scope) -> Any:
        return plain(self.value(node, scope), self.budget)

    def _value(self, node: ast.expr, scope: Scope) -> Value:
        match node:
            case ast.Constant():
                return from_python(node.value, self.budget)
            case ast.Name():
                return scope.find(node.id) or Value(Imported(node.id))
            case ast.List() | ast.Tuple():
                return Value(self._items(node.elts, scope), kind="tuple" if isinstance(node, ast.Tuple) else "")
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return Value(self._entries([(key and self._key(key, scope), item) for key, item in pairs], scope))
            case ast.Set(elts=[ast.Set(elts=[inner])]):  # mmengine's {{_base_.name}}
                return copied(self.value(inner, scope), self.budget)
            case ast.Attribute():
                owner = self.value(node.value, scope)
                if isinstance(owner.data, Imported):
                    return Value(Imported(f"{owner.data.name}.{node.attr}"))
                return owner.children[node.attr]
            case ast.Subscript():
                owner, key = self.value(node.value, scope), self.known(node.slice, scope)
                return owner.data[key] if isinstance(owner.data, dict | list) else _unknown()
            case ast.IfExp():
                return self.value(node.body if self.known(node.test, scope) else node.orelse, scope)
            case ast.BoolOp():
                for operand in node.values[:-1]:
                    if bool(self.known(operand, scope)) == isinstance(node.op, ast.Or):
                        return self.value(operand, scope)
                return self.value(node.values[-1], scope)
            case ast.UnaryOp():
                return self._computed(_OPERATORS[type(node.op)], self.value(node.operand, scope))
            case ast.BinOp(left=left, op=sign, right=right) | ast.Compare(left=left, ops=[sign], comparators=[right]):
                return self._combined(sign, self.value(left, scope), self.value(right, scope))
            case ast.JoinedStr():
                return from_python("".join(str(self.known(part, scope)) for part in node.values), self.budget)
            case ast.FormattedValue(format_spec=None, conversion=-1):
                return self.value(node.value, scope)
            case ast.ListComp(generators=[ast.comprehension(target=ast.Name(id=name), iter=over, ifs=[])]):
                items = self._items([ast.Starred(over, ast.Load())], scope)
                return Value([self.value(node.elt, Scope(scope.path, {name: item}, scope)) for item in items])
            case ast.Call():
                return self._call(node, scope)
        raise NotKnown

    def _key(self, node: ast.expr, scope: Scope) -> tuple[Any]:
        """In a tuple, so that it differs from the None of `**other`."""
        key = self.known(node, scope)
        return (key,) if isinstance(key, str | int) else _unknown()

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Value]:
        items: list[Value] = []
        for node in nodes:
            spread = self.value(node.value, scope).data if isinstance(node, ast.Starred) else [self.value(node, scope)]
            items += spread if isinstance(spread, list) else _unknown()
            self.budget.spend(len(spread))
        return items

    def _entries(self, pairs: list[tuple[Any, ast.expr]], scope: Scope) -> dict[Any, Value]:
        entries: dict[Any, Value] = {}
        for key, node in pairs:
            value = self.value(node, scope)
            if key:
                entries[key[0]] = value
            elif value.is_mapping:
                self.budget.spend(len(value.data))
                entries |= value.data
            else:  # it may set any of the keys before it
                entries = {key: Value(Unknown.of(_shown(node))) for key in entries}
        return entries

    def _combined(self, sign: ast.AST, left: Value, right: Value) -> Value:
        if isinstance(left.data, list | dict) and type(left.data) is type(right.data):
            self.budget.spend(len(left.data) + len(right.data))
            if isinstance(sign, ast.Add | ast.BitOr):
                join: Callable[..., Any] = operator.add if isinstance(sign, ast.Add) else operator.or_
                return Value(join(left.data, right.data), kind=left.kind)
        numbers = [value.data for value in (left, right) if isinstance(value.data, int | float)]
        sizes = [len(value.data) for value in (left, right) if isinstance(value.data, str | list)]
        if (
            (isinstance(sign, ast.Pow) and abs(right.data) > 300)
            or (isinstance(sign, ast.Mult) and numbers and sizes and numbers[0] * sizes[0] > 10_000)
            or (isinstance(sign, ast.Mod) and sizes)
        ):
            raise NotKnown  # the result could be huge
        return self._computed(_OPERATORS[type(sign)], left, right)

    def _computed(self, function: Callable[..., Any], *arguments: Value) -> Value:
        given = [plain(argument, self.budget) for argument in arguments]
        try:
            result = function(*given)
        except (ValueError, AttributeError):
            raise NotKnown from None
        return _unknown() if isinstance(result, range) and len(result) > 10_000 else from_python(result, self.budget)

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        arguments = self._items(node.args, scope)
        keywords = self._entries([(word.arg and (word.arg,), word.value) for word in node.keywords], scope)
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value, scope)
            if isinstance(owner.data, dict | list) and node.func.attr not in owner.children:
                return self._method(owner, node.func.attr, arguments, keywords)
        callee = self.value(node.func, scope)
        if isinstance(callee.data, Function):
            return self.call(callee.data, arguments, keywords)
        if callee.kind == "class" and not arguments:
            return Value(copied(callee, self.budget).data | keywords, kind="attributes")
        name = callee.data.name if isinstance(callee.data, Imported) else ""
        last = name.rpartition(".")[2]
        if name in _PURE and not keywords:
            return self._computed(_PURE[name], *arguments)
        if last in ("deepcopy", "copy"):
            return copied(arguments[0], self.budget)
        if last in _WRAPPERS or last in ("placeholder", "field"):
            return arguments[0] if last in _WRAPPERS else keywords["default"] if last == "field" else Value(None)
        if _MAPPINGS.fullmatch(last):
            given = [*arguments[:1], *filter(None, [keywords.pop("initial_dictionary", None)])]
            entries = {} if not given else dict(given[0].data) if given[0].is_mapping else _unknown()
            self.budget.spend(len(entries))
            return Value(entries | keywords, kind="" if last == "dict" else "attributes")
        # `Adam(lr=0.1)` and `L(Adam)(lr=0.1)`: what it makes is unknown, but what it is given can be searched.
        is_class = isinstance(node.func, ast.Call) or last[:1].isupper()
        return Value(keywords, kind="attributes") if keywords and is_class else _unknown()

    def _method(self, owner: Value, name: str, arguments: list[Value], keywords: dict[Any, Value]) -> Value:
        if name in ("update", "merge") and owner.is_mapping and all(argument.is_mapping for argument in arguments):
            deep = owner.kind == "attributes" or self.merges_deeply
            for entries in (*(dict(argument.data) for argument in arguments), keywords):
                self.budget.spend(len(entries))
                owner.data.update(merged(owner, Value(entries), self.budget).data if deep else entries)
        elif name == "append" and not owner.is_mapping:
            owner.data.append(arguments[0])
        elif name in ("get", "get_ref", "get_oneway_ref", "pop") and owner.is_mapping:
            key = plain(arguments[0], self.budget)
            return (owner.data.pop if name == "pop" else owner.data.get)(key, [*arguments, Value(None)][1])
        elif name in ("copy", "clone", "to_dict", "copy_and_resolve_references"):
            return copied(owner, self.budget)
        elif name not in ("lock", "unlock", "freeze", "defrost"):
            raise NotKnown
        return owner


def _unknown() -> Any:
    raise NotKnown


def _shown(node: ast.expr) -> str:
    try:
        return ast.unparse(node)
    except ValueError:  # a number too long to print
        return "..."
