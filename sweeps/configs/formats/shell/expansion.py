"""A script's variables, and the words that its `$NAME`s give."""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweeps.configs.formats.flags import UNKNOWN, Char, Word, spelling
from sweeps.configs.formats.literals import parse_python
from sweeps.configs.formats.shell.syntax import Parser, ShellSyntaxError, Token
from sweeps.configs.formats.text import Span, WorkLimit

_BRACED = re.compile(r"\$\{([A-Za-z_]\w*|\d+|[@*])(?:\[([^\]]+)\])?(?:(:?[-=?])([\s\S]*))?\}")
_ARITHMETIC = re.compile(r"\$\(\((.*)\)\)|\$\[(.*)\]|\$\(expr (.*)\)|`expr (.*)`")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}


@dataclass(frozen=True)
class Code:
    """Shell text: the script itself, a file that it sources, or a word that it hands to `eval`."""

    text: str
    is_script: bool = False
    word: Word | None = None

    def chars(self, span: Span) -> Word:
        if self.word is not None:
            return self.word[slice(*span)]
        return [Char(self.text[at], ((at, at + 1),) if self.is_script else ()) for at in range(*span)]

    def site(self, span: Span) -> tuple[Span, ...]:
        """Where the script has this stretch."""
        if self.word is None:
            return (span,) if self.is_script else ()
        first, last = self.word[span[0]].sites, self.word[span[1] - 1].sites
        return ((first[0][0], last[0][1]),) if first and last else ()

    def inner(self, span: Span) -> "Code":
        return Code(self.text[slice(*span)], word=self.chars(span))


class Variables:
    def __init__(self, budget: WorkLimit) -> None:
        self.values: dict[str, list[Word]] = {}  # a plain variable is an array of one
        self._budget = budget

    def words(self, tokens: list[Token], code: Code) -> list[Word]:
        return [word for token in tokens for word in self._expanded(token, code, split=True)]

    def word(self, token: Token, code: Code) -> Word:
        return _joined(self._expanded(token, code, split=False))

    def _expanded(self, token: Token, code: Code, split: bool) -> list[Word]:
        words: list[Word | None] = [None]  # None until something starts the word
        for part in token.parts:
            items = self._expansion(part.span, code) if part.expands else [code.chars(part.span)]
            self._budget.spend(characters=10 * sum(map(len, items)))
            for index, item in enumerate(items):
                words += [None] * bool(index)
                if split and part.expands and not part.quoted:
                    for char in item:
                        if char.text in " \t\n":
                            words.append(None)
                        else:
                            _extend(words, [Char(UNKNOWN, char.sites) if char.text in "*?" else char])  # a glob
                else:
                    _extend(words, item)
        return [word for word in words if word is not None]

    def _expansion(self, span: Span, code: Code) -> list[Word]:
        text, site = code.text[slice(*span)], code.site(span)
        unknown = [[Char(UNKNOWN, site)]]
        if arithmetic := _ARITHMETIC.fullmatch(text):
            number = self.number(next(filter(None, arithmetic.groups()), "").replace("\\*", "*"))
            return unknown if number is None else [[Char(digit, site) for digit in str(number)]]
        braced = _BRACED.fullmatch(text if text[1] in "{(" or text[0] == "`" else f"${{{text[1:]}}}")
        if not braced:
            return unknown
        name, index, sign, _ = braced.groups()
        items = self.values.get("@" if name.isdigit() or name == "*" else name)
        if items is not None and name not in "@*" and index not in ("@", "*"):
            at = self.number(f"{name} - 1" if name.isdigit() else index or "0")
            if at is None:
                return unknown
            items = items[at : at + 1] if at >= 0 else None
        if sign and sign[-1] != "?" and not (items and (items[0] or sign[0] != ":")):
            inner = code.inner((span[0] + braced.start(4), span[1] - 1))
            try:
                default = self.word(Parser(inner.text).rest_as_word(), inner)
            except ShellSyntaxError:
                return unknown
            # An edit replaces all of `${LR:-0.1}`, so that an LR in the environment cannot beat a trial's value.
            items = [[Char(char.text, site) for char in default]]
            if sign[-1] == "=":
                self.values[name] = items
            return items
        if items is None:
            return unknown
        items = [_joined(items)] if "*" in (name, index) else items
        return [[Char(char.text, char.sites + site) for char in item] for item in items]

    def number(self, expression: str) -> int | None:
        with suppress(SyntaxError, ValueError, KeyError, IndexError, ZeroDivisionError):
            (statement,) = parse_python(re.sub(r'[${}"]', "", expression).strip()).body
            if isinstance(statement, ast.Expr) and not re.search(r"\$\{?\d", expression):
                return self._computed(statement.value)
        return None

    def _computed(self, node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            left, right = self._computed(node.left), self._computed(node.right)
            if abs(left) + abs(right) > 2**63 or (min(left, right) < 0 and isinstance(node.op, ast.Div | ast.Mod)):
                raise ValueError  # the shell would overflow, or round the other way
            return int(_OPERATORS[type(node.op)](left, right))
        return int(spelling(self.values[node.id][0]) if isinstance(node, ast.Name) else ast.unparse(node))


def _extend(words: list[Word | None], chars: Word) -> None:
    word = words[-1] or []
    word += chars
    words[-1] = word


def _joined(words: list[Word]) -> Word:
    return [char for word in words for char in (Char(" ", ()), *word)][1:]
