"""Shell text to a tree of commands. It knows enough of bash to find a trainer's command line."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeps.configs.formats.text import Span

_BLANK = re.compile(r"(?:[ \t]|\\\n|#.*)*")
_OPERATOR = re.compile(r"\n|;;&?|;&|;|&&|\|\||\|&?|&(?!>)|\(|\)")
_REDIRECTION = re.compile(r"(?:\d*|&)(<<<|<<-?|>>|[<>][&|]?)[ \t]*")
_PLAIN = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?!$-])")
_ARRAY = re.compile(r"([A-Za-z_]\w*)(\+?)=\(")
_FUNCTION = re.compile(r"(?:function[ \t]+([\w:.-]+)(?:[ \t]*\([ \t]*\))?|([\w:.-]+)[ \t]*\([ \t]*\))\s*")
_KEYWORD = re.compile(r"(if|then|elif|else|fi|for|while|until|do|done|case|esac|in|[{}!]|\[\[)(?=[\s;&|()<>]|$)")
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")


class ShellSyntaxError(Exception):
    """Its arguments are the offset and the cause."""


class Part(NamedTuple):
    """Of a word: literal text, or an expansion from its `$` on."""

    span: Span
    expands: bool
    quoted: bool


class Token(NamedTuple):
    span: Span
    parts: list[Part]
    items: "list[Token] | None" = None  # of `NAME=(...)`, whose parts are `NAME=`


@dataclass
class Command:
    kind: str  # simple, group, if, for, while, case or function
    span: Span
    words: list[Token] = field(default_factory=list)
    blocks: list[list["Command"]] = field(default_factory=list)
    patterns: list[list[Token]] = field(default_factory=list)  # of each block of a case
    name: str = ""
    joint: str = ""  # && or || before it
    background: bool = False


class Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._heredocs: list[str] = []

    def script(self) -> list[Command]:
        commands = self._list()
        if self._at < len(self._text):
            raise ShellSyntaxError(self._at, f"{self._text[self._at :].split()[0][:20]!r} closes nothing")
        return commands

    def rest_as_word(self) -> Token:
        """With spaces and operators as text, as in `${NAME:-...}`."""
        parts: list[Part] = []
        while self._at < len(self._text):
            if token := self._word():
                parts += token.parts
            else:
                parts.append(Part((self._at, self._at + 1), False, False))
                self._at += 1
        return Token((0, self._at), parts)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _peek(self) -> str:
        """The operator or keyword that comes next, if one does."""
        self._take(_BLANK)
        match = _OPERATOR.match(self._text, self._at) or _KEYWORD.match(self._text, self._at)
        return match[0] if match else ""

    def _accept(self, *wanted: str) -> str:
        if (found := self._peek()) not in wanted:
            return ""
        self._at += len(found)
        while found == "\n" and self._heredocs:
            end = re.compile(rf"^\t*{re.escape(self._heredocs.pop(0))}$|\Z", re.MULTILINE).search(self._text, self._at)
            self._at = end.end() if end else self._at
        return found

    def _expect(self, *wanted: str) -> str:
        while self._accept("\n", ";"):
            pass
        if not (found := self._accept(*wanted)):
            raise ShellSyntaxError(self._at, f"{wanted[-1]!r} is missing")
        return found

    def _list(self) -> list[Command]:
        commands: list[Command] = []
        joint = ""
        while True:
            if mark := self._accept("\n", ";", "&", "|", "|&", "&&", "||", "!"):
                joint = mark if mark in ("&&", "||", "!") else joint
                if mark == "&" and commands:
                    commands[-1].background = True
            elif self._at >= len(self._text) or self._peek() in (*_CLOSERS, ")", ";;", ";;&", ";&"):
                return commands
            else:
                commands.append(self._command())
                commands[-1].joint, joint = joint, ""

    def _block(self, command: Command, *closers: str) -> str:
        command.blocks.append(self._list())
        return self._expect(*closers)

    def _command(self) -> Command:
        command = Command("simple", (self._at, self._at))
        if self._text.startswith("((", self._at):
            self._skip_brackets("(", ")")
            command.kind = "arithmetic"
        elif function := self._take(_FUNCTION):
            command.kind, command.name, command.blocks = "function", function[1] or function[2], [[self._command()]]
        elif opener := self._accept("if", "for", "while", "until", "case", "{", "("):
            self._compound(command, opener)
        elif self._peek() == "[[":
            while self._at < len(self._text) and not self._text.endswith("]]", 0, self._at):
                self._take(_BLANK)
                command.words.append(self._word() or self._character())
        command.span = command.span[0], self._at
        while self._take(_BLANK) and (self._redirection() or (command.kind == "simple" and self._argument(command))):
            command.span = command.span[0], self._at
        if command.span[0] == self._at:
            raise ShellSyntaxError(self._at, "a command is missing")
        return command

    def _character(self) -> Token:
        self._at += 1
        return Token((self._at - 1, self._at), [Part((self._at - 1, min(self._at, len(self._text))), False, False)])

    def _compound(self, command: Command, opener: str) -> None:
        command.kind = {"{": "group", "(": "group", "until": "while"}.get(opener, opener)
        if opener == "if":
            closer = "elif"
            while closer == "elif":
                self._block(command, "then")
                closer = self._block(command, "elif", "else", "fi")
            if closer == "else":
                self._block(command, "fi")
        elif opener == "for":
            if self._peek() == "(":
                self._skip_brackets("(", ")")
            while self._take(_BLANK) and self._argument(command):
                pass
            self._expect("do")
            self._block(command, "done")
        elif opener == "case":
            self._case(command)
        elif command.kind == "while":
            self._block(command, "do")
            self._block(command, "done")
        else:
            self._block(command, "}" if opener == "{" else ")")

    def _case(self, command: Command) -> None:
        self._take(_BLANK)
        self._argument(command)
        self._expect("in")
        while not self._accept("esac"):
            if not self._accept("\n", ";;", ";;&", ";&", "("):
                patterns = []
                while (word := self._word()) or self._accept("|"):
                    patterns += [word] if word else []
                    self._take(_BLANK)
                self._expect(")")
                command.patterns.append(patterns)
                command.blocks.append(self._list())

    def _argument(self, command: Command) -> bool:
        start = self._at
        if self._take(_ARRAY):
            name, items = Part((start, self._at - 1), False, False), []
            while self._accept("\n") or (item := self._word()):
                items += [] if self._text[self._at - 1] == "\n" or item is None else [item]
                item = None
            self._expect(")")
            command.words.append(Token((start, self._at), [name], items))
        elif word := self._word():
            command.words.append(word)
        return self._at > start

    def _redirection(self) -> bool:
        if not (mark := self._take(_REDIRECTION)):
            return False
        if self._text.startswith(("(", ">(", "<("), self._at):
            self._at = self._text.index("(", self._at)
            self._skip_brackets("(", ")")
        elif (word := self._word()) and mark[1] in ("<<", "<<-"):
            self._heredocs.append("".join(self._text[slice(*part.span)] for part in word.parts))
        return True

    def _word(self) -> Token | None:
        text, start, quote = self._text, self._at, None
        parts: list[Part] = []
        while (at := self._at) < len(text):
            quoted = quote is not None
            if self._take(_IN_QUOTES if quoted else _PLAIN):
                parts.append(Part((at, self._at), False, quoted))
            elif text[at] == '"':
                self._at, quote = at + 1, None if quoted else at
                parts.append(Part((at, at), False, True))  # so that "" is a word
            elif text[at] == "'":
                self._at = self._after("'", at)
                parts.append(Part((at + 1, self._at - 1), False, True))
            elif text[at] == "\\":
                self._at = min(at + 2, len(text))
                if text[at + 1 : at + 2] != "\n":
                    escapes = not quoted or text[at + 1 : at + 2] in '$`"\\'
                    parts.append(Part((at + escapes, self._at), False, True))
            elif text[at] in "$`":
                self._expansion()
                parts.append(Part((at, self._at), self._at > at + 1, quoted))
            else:
                break
        if quote is not None:
            raise ShellSyntaxError(quote, "the quote is never closed")
        return Token((start, self._at), parts) if parts else None

    def _expansion(self) -> None:
        text, at = self._text, self._at
        if text[at] == "`":
            self._at = self._after("`", at)
        elif not self._take(_NAME):
            self._at += 1
            if closer := {"(": ")", "{": "}", "[": "]"}.get(text[at + 1 : at + 2]):
                self._skip_brackets(text[at + 1], closer)

    def _after(self, quote: str, at: int) -> int:
        if (end := self._text.find(quote, at + 1)) < 0:
            raise ShellSyntaxError(at, "the quote is never closed")
        return end + 1

    def _skip_brackets(self, opener: str, closer: str) -> None:
        start, depth = self._at, 0
        while self._at < len(self._text):
            char = self._text[self._at]
            depth += (char == opener) - (char == closer)
            self._at = self._after("'", self._at) if char == "'" and opener == "(" else self._at + 1 + (char == "\\")
            if not depth:
                return
        raise ShellSyntaxError(start, f"the {opener} is never closed")
