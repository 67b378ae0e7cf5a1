"""Follows the statements of a Python config and of the configs that it builds on, without running any."""

import ast
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sweeps.configs.formats import limits
from sweeps.configs.formats.literals import parse_python
from sweeps.configs.formats.python.expressions import Expressions
from sweeps.configs.formats.python.values import Function, Imported, NotKnown, Scope, Value, copied, merged
from sweeps.configs.formats.text import SourceText, WorkLimit
from sweeps.configs.formats.tree import Unknown
from sweeps.core.errors import SpecError, did_you_mean

_LIKE_A_CONFIG = re.compile(r"conf|cfg|exp|default|base|common|setting|param")
_syntax = lru_cache(maxsize=64)(parse_python)  # many variants share their parents


class _Return(Exception):
    """Its argument is the value."""


class StatementReader(Expressions):
    def __init__(self, source: SourceText) -> None:
        self._source, self.budget = source, WorkLimit(source.path)
        self.notes: list[str] = []
        self.parents: list[Path] = []
        self.relative = {source.path}  # reached by relative paths alone: a trial has its own copy, which is edited
        self.beside: set[Path] = set()  # imported by name from the config's own folder
        self._modules: dict[Path, Scope] = {}
        self._chain: list[str] = []
        self._perhaps: str | None = None  # the condition that decides whether the present statement runs

    def syntax(self, path: Path) -> ast.Module:
        text = self._source.text(path)
        try:
            return _syntax(text)
        except (SyntaxError, ValueError) as error:
            where = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
            raise SpecError(f"{path}{where}: not valid Python: {error.args[0]}.") from None

    def module(self, path: Path) -> Scope:
        limits.refuse_cycle(self._chain, os.path.realpath(path))
        self._chain.append(os.path.realpath(path))
        scope = Scope(path, outer=Scope(path, {"__name__": Value("config")}))
        try:
            with suppress(_Return):
                self._block(self.syntax(path).body, scope)
        finally:
            self._chain.pop()
        return scope

    def settings(self, scope: Scope) -> Value:
        """A module's public values, over those of its `_base_`."""
        own = {name: value for name, value in scope.names.items() if value.is_setting and not name.startswith("__")}
        return merged(own.pop("_base_", None), Value(own), self.budget)

    def call(self, function: Function, arguments: list[Value], keywords: dict[Any, Value]) -> Value:
        signature, outer = function.definition.args, function.scope
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        defaults = [
            *zip(reversed(names), reversed(signature.defaults), strict=False),
            *zip((parameter.arg for parameter in signature.kwonlyargs), signature.kw_defaults, strict=True),
        ]
        given = {name: Value(Unknown.of(name)) for name in names}
        given |= {name: self.value(default, outer) for name, default in defaults if default}
        extra = {name: value for name, value in keywords.items() if name not in given}
        given |= dict(zip(names, arguments, strict=False)) | keywords
        if signature.kwarg:
            given[signature.kwarg.arg] = Value(extra)
        perhaps = self._perhaps
        try:
            self._block(function.definition.body, Scope(outer.path, given, outer))
        except _Return as returned:
            return returned.args[0]
        finally:
            self._perhaps = perhaps
        return Value(None)

    def _block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            self.budget.spend()
            self._statement(statement, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id="_base_")]):
                scope.names["_base_"] = self._bases(node.value, scope)
            case ast.Assign():
                value = self.value(node.value, scope)
                for target in node.targets:
                    self._store(target, value, scope)
            case ast.AnnAssign(value=ast.expr() as expression):
                self._store(node.target, self.value(expression, scope), scope)
            case ast.AugAssign():
                value = self.value(ast.BinOp(node.target, node.op, node.value), scope)
                self._store(node.target, Value(value.data, kind=value.kind), scope)
            case ast.Delete():
                for target in node.targets:
                    self._store(target, None, scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef():
                scope.names[node.name] = Value(Function(node, scope))
            case ast.ClassDef():
                scope.names[node.name] = self._class(node, scope)
            case ast.Return() if self._perhaps:
                self._note(scope, node, f"it may return here, depending on {self._perhaps}")
            case ast.Return():
                raise _Return(self.value(node.value, scope) if node.value else Value(None))
            case ast.Expr(value=ast.Call() as call):
                self._call_statement(call, scope)
            case ast.With():
                self.merges_deeply |= any("read_base" in ast.dump(item) for item in node.items)
                self._block(node.body, scope)
            case ast.Try():
                self._block([*node.body, *node.orelse, *node.finalbody], scope)
            case ast.If() | ast.For() | ast.While():
                self._branch(node, scope)
            case ast.Match():
                self._maybe([statement for case in node.cases for statement in case.body], node.subject, scope)

    def _branch(self, node: ast.If | ast.For | ast.While, scope: Scope) -> None:
        test = node.iter if isinstance(node, ast.For) else node.test
        if isinstance(node, ast.If):
            try:
                holds = self.known(test, scope)
            except NotKnown:
                return self._maybe([*node.body, *node.orelse], test, scope)
            return self._block(node.body if holds else node.orelse, scope)
        if isinstance(node, ast.For):
            items = self.value(test, scope).data
            if isinstance(items, list) and not any(isinstance(n, ast.Break | ast.Continue) for n in ast.walk(node)):
                for item in list(items):
                    self._store(node.target, item, scope)
                    self._block(node.body, scope)
                return self._store(node.target, None, scope)
            self._store(node.target, Value(Unknown.of(ast.unparse(test))), scope)
        return self._maybe(node.body, test, scope)

    def _maybe(self, statements: list[ast.stmt], condition: ast.expr, scope: Scope) -> None:
        outer, self._perhaps = self._perhaps, ast.unparse(condition)[:60]
        self._block(statements, scope)
        self._perhaps = outer

    def _call_statement(self, call: ast.Call, scope: Scope) -> None:
        """A call that is handed a config may change it."""
        involved = [*call.args, *([call.func.value] if isinstance(call.func, ast.Attribute) else [])]
        touches = any(isinstance(n, ast.Name | ast.Attribute) and self.value(n, scope).children for n in involved)
        name = ast.unparse(call.func)
        unknown = self._perhaps or isinstance(self.value(call, scope).data, Unknown)
        if unknown and (touches or name == "exec") and name != "print":
            self._note(scope, call, f"{name}(...) is not followed, and may change values")

    def _note(self, scope: Scope, node: ast.stmt | ast.expr, text: str) -> None:
        self.notes.append(f"{scope.path.name}, line {node.lineno}: {text}")

    def _store(self, target: ast.expr, value: Value | None, scope: Scope) -> None:
        """None deletes."""
        if isinstance(target, ast.Tuple | ast.List):
            items = value.data if value and isinstance(value.data, list) else []
            for at, inner in enumerate(target.elts):
                unknown = value and Value(Unknown.of(ast.unparse(target)))
                self._store(inner, items[at] if len(items) == len(target.elts) else unknown, scope)
            return
        if self._perhaps:
            value = Value(Unknown.of(f"depends on {self._perhaps}"))
        with suppress(NotKnown, LookupError, TypeError):
            holder, key = self._place(target, scope)
            if value is None:
                del holder[key]
            else:
                holder[key] = value

    def _place(self, target: ast.expr, scope: Scope) -> tuple[Any, Any]:
        if isinstance(target, ast.Name):
            return scope.names, target.id
        if not isinstance(target, ast.Attribute | ast.Subscript):
            raise NotKnown
        key = target.attr if isinstance(target, ast.Attribute) else self.known(target.slice, scope)
        owner = self.value(target.value, scope)
        if isinstance(owner.data, Unknown):  # a config from elsewhere: what is set on it here is known
            holder, name = self._place(target.value, scope)
            if isinstance(target.value, ast.Name):
                self._note(scope, target, f"the other values of {name} come from {owner.data[2:-1]}, and are unknown")
            holder[name] = owner = Value({}, (scope.path, target.value), "attributes")
        if not isinstance(owner.data, dict | list) or not isinstance(key, str | int):
            raise NotKnown
        return owner.data, key

    def _class(self, node: ast.ClassDef, scope: Scope) -> Value:
        made = Value({}, kind="class")
        for base in (self.value(base, scope) for base in reversed(node.bases)):
            if base.kind == "class":
                made.data |= copied(base, self.budget).data
                made.initialisers += base.initialisers
        self._block(node.body, Scope(scope.path, made.data, scope))
        if "__init__" in made.data and isinstance(own := made.data["__init__"].data, Function):
            made.initialisers += (own,)
        for function in made.initialisers:
            self.call(function, [made], {})
        made.data = {name: value for name, value in made.data.items() if value.is_setting}
        return made

    def _bases(self, node: ast.expr, scope: Scope) -> Value:
        named = self.value(node, scope)
        inherited = Value({}, kind="attributes")
        for name in (item.data for item in named.children.values()) if isinstance(named.data, list) else [named.data]:
            if not isinstance(name, str) or isinstance(name, Unknown) or "::" in name or not name.endswith(".py"):
                self._note(scope, node, f"the parent {name} is no local Python file, so its values are unknown")
                continue
            path = Path(os.path.normpath(scope.path.parent / name))
            if not os.path.isfile(path):
                hint = did_you_mean(path.name, os.listdir(path.parent) if os.path.isdir(path.parent) else ())
                raise SpecError(f"{scope.path}, line {node.lineno}: the parent {name!r} does not exist.{hint}")
            self._link(scope, path, relative=not os.path.isabs(name))
            inherited.data |= copied(self.settings(self.module(path)), self.budget).data
        return inherited

    def _link(self, scope: Scope, path: Path, relative: bool) -> None:
        if scope.path == self._source.path:
            self.parents.append(path)
        if relative and scope.path in self.relative:
            self.relative.add(path)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module = self._imported(alias.name, 0, scope)
                parts = [alias.asname] if alias.asname else alias.name.split(".")
                for part in reversed(parts[1:]) if module else ():
                    module = Value({part: module}, kind="module")
                scope.names[parts[0]] = module or Value(Imported(alias.name if alias.asname else parts[0]))
                continue
            dotted = ".".join(filter(None, (node.module, alias.name)))
            value = self._imported(dotted, node.level, scope)
            module = None if value else self._imported(node.module or "", node.level, scope)
            if alias.name != "*":
                value = value or (module.children.get(alias.name) if module else None)
                scope.names[alias.asname or alias.name] = value or Value(Imported(dotted))
            elif module:
                scope.names |= {name: value for name, value in module.children.items() if name[0] != "_"}
            elif _LIKE_A_CONFIG.search(dotted):
                self._note(scope, node, f"{node.module} is no file here, so its values are unknown")

    def _imported(self, name: str, level: int, scope: Scope) -> Value | None:
        """Only other configs are followed: the trainer's own code is long, and holds no settings."""
        here, file = scope.path.parent, name.replace(".", "/") + ".py"
        folders = scope.path.parents[level - 1 : level] if level else (self._source.root, *scope.path.parents[:4])
        path = next((folder / file for folder in folders if os.path.isfile(folder / file)), None)
        if path is None or os.path.realpath(path) in self._chain:
            return None
        if not (level or _LIKE_A_CONFIG.search(name) or (path.parent == here != self._source.root)):
            return None
        self._link(scope, path, relative=level > 0)
        if (
            not level
            and path == here / file
            and here != self._source.root
            and scope.path in self.relative | self.beside
        ):
            self.beside.add(path)
        if path not in self._modules:
            self._modules[path] = self.module(path)
        return Value(self._modules[path].names, kind="module")
