"""Follows a script without running anything, and lists the commands that it would start."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sweeps.configs.formats.flags import UNKNOWN, Char, Word, spelling
from sweeps.configs.formats.shell.expansion import Code, Variables
from sweeps.configs.formats.shell.syntax import Command, Parser, ShellSyntaxError, Token
from sweeps.configs.formats.text import SourceText, Span, WorkLimit
from sweeps.configs.words import vocabulary

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_DECLARERS = vocabulary("export local declare readonly typeset")
_NO_TRAINERS = vocabulary(
    "echo printf cd set mkdir cp mv rm ln ls cat tee pip conda module git wget curl tar unzip grep sed awk head tail "
    "sleep ulimit trap rsync chmod find nvidia-smi scontrol exit wait kill pkill : [ [[ test"
)
_TESTS = {"=": True, "==": True, "-eq": True, "!=": False, "-ne": False}


@dataclass(frozen=True)
class Call:
    words: list[Word]
    site: Span  # the command in the script that leads to it
    rounds: tuple[tuple[Span, str], ...]  # the list of each loop around it, with the value of this round
    background: bool


class Tracer:
    def __init__(self, source: SourceText) -> None:
        self._source, self._budget = source, WorkLimit(source.path)
        self.variables = Variables(self._budget)
        self.calls: list[Call] = []
        self._functions: dict[str, tuple[list[Command], Code]] = {}
        self._rounds: tuple[tuple[Span, str], ...] = ()
        self._caller: Span | None = None
        self._background = False
        self.run(Code(source.text(), is_script=True))

    def run(self, code: Code) -> None:
        self._budget.spend(characters=len(code.text))
        self._block(Parser(code.text).script(), code)

    def _block(self, commands: list[Command], code: Code) -> bool | None:
        """Whether it ends in success, if that is known."""
        status = None
        for command in commands:
            self._budget.spend()
            outer, self._background = self._background, self._background or command.background
            if command.joint not in ("&&", "||"):
                status = self._command(command, code)
                status = status if status is None else status != (command.joint == "!")
            elif status is None:
                with self._perhaps():
                    self._command(command, code)
            elif status == (command.joint == "&&"):
                status = self._command(command, code)
            self._background = outer
        return status

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        """What changes in code that may not run is unknown afterwards, from where it starts to differ."""
        before = dict(self.variables.values)
        self._budget.spend(len(before) // 20)
        yield
        for name, items in self.variables.values.items():
            old = before.get(name, [])
            if items is not old and list(map(spelling, items)) != list(map(spelling, old)):
                kept = old if items[: len(old)] == old else []  # as after ARGS+=(--amp)
                if len(old) == len(items) == 1 and spelling(items[0]).startswith(spelling(old[0]) + " "):
                    self.variables.values[name] = [[*old[0], Char(" ", ()), Char(UNKNOWN, ())]]
                else:
                    self.variables.values[name] = [*kept, [Char(UNKNOWN, ())]]

    def _command(self, command: Command, code: Code) -> bool | None:
        if command.kind == "simple":
            return self._simple(command, code)
        if command.kind == "function":
            self._functions[command.name] = command.blocks[0], code
        elif command.kind == "group":
            return self._block(command.blocks[0], code)
        elif command.kind == "if":
            self._if(command.blocks, code)
        elif command.kind == "for":
            self._for(command, code)
        elif command.kind == "case":
            self._case(command, code)
        elif command.kind == "arithmetic":
            self._forget(code.text[slice(*command.span)])
        else:
            with self._perhaps():
                self._block(command.blocks[0], code)
                self._block(command.blocks[1], code)
        return None

    def _forget(self, text: str) -> None:
        for name in re.findall(r"([A-Za-z_]\w*)\s*(?:[-+*/]?=(?!=)|\+\+|--)", text):
            self.variables.values[name] = [[Char(UNKNOWN, ())]]

    def _if(self, blocks: list[list[Command]], code: Code) -> None:
        if len(blocks) < 2:
            self._block(blocks[0] if blocks else [], code)
            return
        holds = self._block(blocks[0], code)
        for branch, taken in (([blocks[1]], True), (blocks[2:], False)):
            if holds is None:
                with self._perhaps():
                    self._if(branch, code)
            elif holds == taken:
                self._if(branch, code)

    def _for(self, command: Command, code: Code) -> None:
        listed = command.words[2:]
        name = code.text[slice(*command.words[0].span)] if command.words else ""
        values = self.variables.words(listed, code)
        if not values or any(re.search(r"[\0*{]", spelling(value)) for value in values):
            self.variables.values[name] = [[Char(UNKNOWN, ())]]
            with self._perhaps():
                self._block(command.blocks[0], code)
            return
        outer, span = self._rounds, (listed[0].span[0], listed[-1].span[1])
        for value in values:
            self._budget.spend()
            self.variables.values[name] = [value]
            if code.is_script and len(values) > 1:
                self._rounds = (*outer, (span, shlex.quote(spelling(value))))
            self._block(command.blocks[0], code)
        self._rounds = outer

    def _case(self, command: Command, code: Code) -> None:
        subject = spelling(self.variables.word(command.words[0], code)) if command.words else UNKNOWN
        for patterns, block in zip(command.patterns, command.blocks, strict=True):
            if UNKNOWN in subject:
                with self._perhaps():
                    self._block(block, code)
            elif any(fnmatchcase(subject, spelling(self.variables.word(pattern, code))) for pattern in patterns):
                self._block(block, code)
                return

    def _simple(self, command: Command, code: Code) -> bool | None:
        tokens = command.words
        declares = bool(tokens) and code.text[slice(*tokens[0].span)] in _DECLARERS
        count = next((at for at, token in enumerate(tokens) if not _ASSIGNMENT.match(code.text, token.span[0])), None)
        if declares or count is None:
            for token in tokens:
                self._assign(token, code)
            return True
        words = self.variables.words(tokens[count:], code)
        texts = list(map(spelling, words))
        if not words or texts[0] in _NO_TRAINERS:
            return _test(texts)
        outer, self._caller = self._caller, self._caller or command.span
        self._start(words, texts)
        self._caller = outer
        return {"true": True, "false": False}.get(texts[0])

    def _start(self, words: list[Word], texts: list[str]) -> None:
        values = self.variables.values
        script = next((at + 1 for at, text in enumerate(texts[:-1]) if _takes_a_script(texts[at - 1], text)), None)
        if texts[0] in self._functions:
            outer, values["@"] = values.get("@"), words[1:]
            self._block(*self._functions[texts[0]])
            values["@"] = outer or []
            if outer is None:
                del values["@"]
        elif texts[0] == "eval" or script:
            word = words[script] if script else [char for word in words[1:] for char in (*word, Char(" ", ()))]
            with suppress(ShellSyntaxError):  # an unknown part may hold the missing quote
                self.run(Code(spelling(word), word=word))
        elif texts[0] in ("source", ".") and len(texts) > 1:
            if path := self._source.find(texts[1].lstrip(UNKNOWN + "/"), self._source.path):
                with suppress(ShellSyntaxError):
                    self.run(Code(self._source.text(path)))
        elif texts[0] in ("read", "unset", "let", "shift", "getopts"):
            self._forget(" ".join(text if "=" in text else f"{text}=" for text in texts[1:]))
            if texts[0] == "shift" and "@" in values:
                values["@"] = values["@"][self.variables.number("".join(texts[1:]) or "1") :]
        elif self._caller:
            self.calls.append(Call(words, self._caller, self._rounds, self._background))

    def _assign(self, token: Token, code: Code) -> None:
        if not (assignment := _ASSIGNMENT.match(code.text, token.span[0])):
            return
        name, old = assignment[1], self.variables.values.get(assignment[1], []) if assignment[2] else []
        if token.items is not None:
            self.variables.values[name] = old + self.variables.words(token.items, code)
        else:
            self.variables.values[name] = [
                (old[0] if old else []) + self.variables.word(token, code)[len(assignment[0]) :]
            ]


def _takes_a_script(before: str, word: str) -> bool:
    return word == "--wrap" or (word in ("-c", "-lc") and before.rpartition("/")[2] in ("bash", "sh"))


def _test(words: list[str]) -> bool | None:
    if words[:1] not in (["["], ["[["]) or re.search(r"[\0*]", "".join(words)):
        return None
    terms = words[1:-1]
    if len(terms) == 3 and terms[1] in _TESTS:
        return (terms[0] == terms[2]) == _TESTS[terms[1]]
    return bool(terms[1]) == (terms[0] == "-n") if len(terms) == 2 and terms[0] in ("-n", "-z") else None
