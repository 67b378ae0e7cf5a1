"""Python configs: plain assignments, mmengine's `_base_`, ml_collections' `get_config`, and classes."""

import ast
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sweeps.configs.formats.literals import python_literal
from sweeps.configs.formats.python.statements import StatementReader
from sweeps.configs.formats.python.values import Function, Scope, Value, as_node
from sweeps.configs.formats.text import SourceText, Span, TextDocument
from sweeps.configs.formats.tree import Key, Node, Place
from sweeps.core.errors import SpecError

_GETTER = re.compile(
    r"(get|make|build|create|default)_?\w*(config|cfg|hparams|hyperparameters|hyper)s?(_defaults)?|config"
)
_HOLDER = re.compile(r"_*(c|cfg|conf|config|args|opts?|h?params|hyperparameters|settings)", re.IGNORECASE)


class _Ending(NamedTuple):
    """Where a statement can be added that has the last word."""

    name: str  # of the config there; empty where the settings are plain names
    own: Value  # what can be reached from there
    anchor: ast.stmt | None = None  # None for the end of the file
    before: bool = False


@dataclass(frozen=True)
class PythonDocument(TextDocument):
    config: Value
    ending: _Ending | None
    reader: StatementReader

    @classmethod
    def read(cls, source: SourceText) -> "PythonDocument":
        reader = StatementReader(source)
        config, ending = _config(reader, reader.module(source.path))
        tree = as_node(config, reader.budget, source.path)
        notes = tuple(dict.fromkeys(reader.notes))
        return cls(
            source.path, "python", source.text(), tree, source, tuple(reader.parents), notes, config, ending, reader
        )

    def edits(self, place: Place, value: Node) -> Iterator[SourceText]:
        """Where the value is written, so that what is computed from it follows; else in a last statement."""
        values = dict(_walk(self.config))
        old = values.get(place)
        if old and value.is_list:
            value = replace(value, style="(" if old.kind == "tuple" else None)
        # A function that is called twice gives two values from one expression.
        if old and old.at and old.at[0] in self.reader.relative:
            path, expression = old.at
            if not any(other.birth is not old.birth and other.at == old.at for other in values.values()):
                text = self.source.text(path)
                yield self.source.replaced(_span(text, expression), python_literal(value), path)
        if self.ending and (statement := self._assignment(self.ending, place, value)):
            yield self._with(statement)
        elif self.ending and "_base_" in self.ending.own.children:  # the parent's list cannot be written out
            inherited = _Ending("_base_", self.ending.own.children["_base_"])
            yield self._with(f"{self._target(inherited, place)} = {python_literal(value)}")

    def selected(self, section: Place, name: str | None) -> tuple[SourceText, Place]:
        if not section or not self.ending:
            return self.source, section
        holder, whole = (self._target(self.ending, place) for place in (section[:-1], section))
        if isinstance(section[-1], int) and holder:
            return self._with(f"{holder} = [{whole}]"), (*section[:-1], 0)
        if name is None:
            return self.source, section
        return self._with(f"{holder or 'globals()'}[{name!r}] = {whole}"), section

    def portable(self) -> dict[Path, str]:
        files = {}
        for path in sorted(self.reader.relative | self.reader.beside):
            text = self.source.text(path)
            names = [n for n in ast.walk(self.reader.syntax(path)) if isinstance(n, ast.Name) and n.id == "__file__"]
            for start, end in sorted((_span(text, name) for name in names), reverse=True):
                if text[start:end] == "__file__" and not re.search(r"""\bf['"]""", text[:start].rpartition("\n")[2]):
                    text = text[:start] + repr(str(path)) + text[end:]
            files[path] = text
        return files

    def heir(self, name: str) -> SourceText | None:
        inherits = re.search(r"^_base_\s*=", self.text, re.MULTILINE)
        return self.source.beside(name, f"_base_ = [{'./' + self.path.name!r}]\n") if inherits else None

    def _assignment(self, ending: _Ending, place: Place, value: Node) -> str | None:
        """It starts at the deepest mapping or list that this file has. mmengine merges the rest into the parent's."""
        depth, holder = 0, ending.own
        while depth < len(place) - 1 and isinstance(
            (inner := holder.children.get(place[depth])) and inner.data, dict | list
        ):
            depth, holder = depth + 1, holder.children[place[depth]]
        for end in range(len(place) - 1, depth, -1):
            around = self.tree.at(*place[:end])
            if around and (around.is_list or any(isinstance(key, int) for key in place[:end][depth:])):
                value = around.with_children(around.children | {place[end]: value})  # a list is replaced whole
            else:
                value = Node({place[end]: value})
        try:
            annotation = ": object" * (not ending.name and ending.anchor is not None and not depth)  # for a dataclass
            return f"{self._target(ending, place[: depth + 1])}{annotation} = {python_literal(value)}"
        except SpecError:
            return None

    def _target(self, ending: _Ending, place: Place) -> str:
        text, holder = ending.name, ending.own
        for key in place:
            if not text:
                text = str(key) if _is_name(key) else f"globals()[{key!r}]"
            else:
                text += f".{key}" if holder.kind in ("attributes", "class") and _is_name(key) else f"[{key!r}]"
            holder = holder.children.get(key, holder)
        return text

    def _with(self, statement: str) -> SourceText:
        anchor = self.ending and self.ending.anchor
        if not (self.ending and anchor):
            return self.source.appended(statement)
        start, end = _span(self.text, anchor)
        indent = self.text[:start].rpartition("\n")[2]
        if self.ending.before:
            return self.source.replaced((start, start), f"{statement}\n{indent}")
        end = (self.text + "\n").index("\n", end)
        return self.source.replaced((end, end), f"\n{indent}{statement}")


def _config(reader: StatementReader, module: Scope) -> tuple[Value, _Ending | None]:
    """What a function such as `get_config` returns; else the one object that holds the settings; else the module."""
    names = module.names
    getters = [name for name, value in names.items() if isinstance(value.data, Function) and _GETTER.fullmatch(name)]
    for name in sorted(getters, key=lambda name: (name != "get_config", names[name].data.scope is not module)):
        function: Function = names[name].data
        config = reader.call(function, [], {})
        if config.is_mapping and (function.scope is module or name == "get_config"):
            last = function.definition.body[-1]
            returned = re.fullmatch(r"return (\w+)(\.lock\(\))?", ast.unparse(last))
            return config, _Ending(returned[1], config, last, True) if returned and function.scope is module else None
    settings = reader.settings(module)
    as_node(settings, reader.budget, module.path)  # refuses what is too large to walk
    public = Value({name: value for name, value in settings.data.items() if name[0] != "_" and value.kind != "class"})
    classes = {node.name: node for node in reader.syntax(module.path).body if isinstance(node, ast.ClassDef)}
    holders = {
        name: value
        for name, value in names.items()
        if value.is_mapping
        and value.is_setting
        and (_HOLDER.fullmatch(name) or (value.kind == "class" and name in classes))
    }
    name = max(reversed(holders), key=lambda name: (name not in classes, _size(holders[name])), default="")
    if not name or "_base_" in names or 2 * _size(holders[name]) < _size(public):
        return public, _Ending("", Value(names))
    config = holders[name]
    if name not in classes:
        return config, _Ending(name, config)
    own = [function.definition for function in config.initialisers if function.definition in classes[name].body]
    return config, _Ending("self" if own else "", config, (own[0] if own else classes[name]).body[-1])


def _walk(value: Value, place: Place = ()) -> Iterator[tuple[Place, Value]]:
    yield place, value
    for key, child in value.children.items() if value.is_setting else ():
        yield from _walk(child, (*place, key))


def _size(value: Value) -> int:
    return sum(1 for _ in _walk(value))


def _is_name(key: Key) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def _span(text: str, node: ast.expr | ast.stmt) -> Span:
    """The parser counts columns in bytes."""
    lines = text.split("\n")

    def offset(line: int, column: int) -> int:
        return (
            sum(map(len, lines[: line - 1])) + line - 1 + len(lines[line - 1].encode()[:column].decode(errors="ignore"))
        )

    return offset(node.lineno, node.col_offset), offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
