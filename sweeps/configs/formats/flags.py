"""Flags as settings: `--lr 0.1`, `--lr=0.1`, `--amp`, `optim.lr=0.1` and `SOLVER.BASE_LR 0.1`; and files of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sweeps.configs.formats.literals import as_word, word_value
from sweeps.configs.formats.text import SourceText, Span, TextDocument, WorkLimit
from sweeps.configs.formats.tree import Key, Node, Place, Unknown, from_plain

UNKNOWN = "\0"  # stands for text that is known only when a script runs

_NAMED = re.compile(r"--?([A-Za-z][\w./-]*)(=|$)|\+{0,2}([A-Za-z_][\w./@-]*)(=)|([A-Z_]+(?:\.[A-Z_0-9]+)+)()$")
_FILE_WORD = re.compile(
    r"""(?<!\S)#.*|(?<![^\n])--[\w.-]+=(?:\S|[ \t]+(?=[^\s#])(?!--))*|(?:"[^"\n]*"|'[^'\n]*'|\S)+"""
)


class Char(NamedTuple):
    """A character of a word. `sites` are where a file gives it: as written, then as each `$NAME` that passed it on."""

    text: str
    sites: tuple[Span, ...]


Word = list[Char]


class Flag(NamedTuple):
    head: Word  # with its dashes, and its equals sign if it has one
    values: list[Word]


Flags = dict[Key, Flag]


def spelling(word: Sequence[Char]) -> str:
    return "".join(char.text for char in word)


def flags_in(words: list[Word]) -> Flags:
    """A flag takes the words up to the next one. The last of two equal flags wins."""
    flags: Flags = {}
    taker: Flag | None = None
    for word in words:
        text = spelling(word)
        named = _NAMED.match(text)
        if named and (named[1] or not taker or taker.values or re.search(r"opt|set|over", spelling(taker.head))):
            if taker and not named[1] and not taker.values:  # `--cfg-options a=1` is no setting itself
                flags = {key: flag for key, flag in flags.items() if flag is not taker}
            flag = Flag(word[: named.end()], [word[named.end() :]] if named[0].endswith("=") else [])
            flags[named[1] or named[3] or named[5]] = flag
            taker = None if flag.values else flag
        elif taker and text != "--" and not (taker.values and _ends_the_list(text, spelling(taker.values[-1]))):
            taker.values.append(word)
        else:
            taker = None
    return flags


def _ends_the_list(word: str, last: str) -> bool:
    """In `--lr 0.1 data/` and `--lr 0.1 "$@"`, the last word is no second rate."""
    return UNKNOWN in word or isinstance(word_value(word), str) != isinstance(word_value(last), str)


def settings_of(flags: Flags, text: str) -> Node:
    return Node({key: from_plain(_value(flag, text)) for key, flag in flags.items()})


def _value(flag: Flag, text: str) -> Any:
    if any(char.text == UNKNOWN for word in flag.values for char in word):
        chars = [char for word in flag.values for char in word]
        return Unknown.of("".join(text[slice(*c.sites[0])] if c.text == UNKNOWN and c.sites else c.text for c in chars))
    values = [word_value(spelling(word)) for word in flag.values]
    return values if len(values) > 1 else values[0] if values else True


@dataclass(frozen=True)
class FlagsDocument(TextDocument):
    """absl's flag files, argparse's `@file`, and a line of flags for each experiment."""

    flags: Flags
    others: dict[Span, Flags]  # every experiment, by where it stands

    @classmethod
    def read(cls, source: SourceText) -> "FlagsDocument":
        text = source.text()
        WorkLimit(source.path).spend(len(text) // 2)
        lines: dict[Span, list[Word]] = {}
        for line in re.finditer(r".+", text):
            tokens = [t for t in _FILE_WORD.finditer(text, *line.span()) if t[0][0] != "#" and t[0] != "\\"]
            if tokens:
                lines[line.span()] = [
                    [Char(text[at], ((at, at + 1),)) for at in range(*token.span()) if text[at] not in "'\""]
                    for token in tokens
                ]
        each = {span: flags_in(words) for span, words in lines.items()}
        listed = len(each) > 1 and bool(set.intersection(*(set(flags) for flags in each.values())))
        flags = next(iter(each.values())) if listed else flags_in([word for words in lines.values() for word in words])
        notes = (f"{source.path.name}: its --flagfile is not followed, so those values are unknown",)
        tree = settings_of(flags, text)
        return cls(
            source.path, "flags", text, tree, source, (), notes * ("flagfile" in flags), flags, each if listed else {}
        )

    @property
    def runs(self) -> list[Node]:
        return [settings_of(flags, self.text) for flags in self.others.values()]

    def selected(self, section: Place, name: str | None) -> tuple[SourceText, Place]:
        if not self.others:
            return self.source, ()
        line = list(self.others)[int(section[0]) if section else 0]
        return self.source.replaced((0, len(self.text)), self.text[slice(*line)] + "\n"), ()

    def edits(self, place: Place, value: Node) -> Iterator[SourceText]:
        flag, new = self.flags.get(place[0]), value.plain()
        if flag is None or not any(flag.values):
            yield from self._anew(str(place[0]), flag, new)
            return
        first, last = flag.values[0] or flag.values[-1], flag.values[-1] or flag.values[0]
        old = spelling(first)
        spread = isinstance(new, list) and old[0] not in "[("
        words = [as_word(item) for item in new] if spread else [as_word(new, old)]
        # Where another flag reads the same variable, only this one's use of it changes.
        shared = {
            site
            for other in self.flags.values()
            if other is not flag and other.values and spelling(other.values[0]) == old
            for site in other.values[0][0].sites
        }
        for start, end in _extents(first[0], last[-1]):
            if not any(site[0] == start for site in shared):
                yield from self._written((start, end), words, flag)
        if new is None or new is False:
            yield from self._removed(flag)
        yield from self._anew(str(place[0]), flag, new)

    def _written(self, span: Span, words: list[str], flag: Flag) -> Iterator[SourceText]:
        yield self.source.replaced(span, " ".join(words))

    def _removed(self, flag: Flag) -> Iterator[SourceText]:
        for span in _extents(flag.head[0], ((flag.values and flag.values[-1]) or flag.head)[-1]):
            alone = self.text[: span[0]][-1:] in "\n" and self.text[span[1] :].startswith("\n")
            yield self.source.replaced((span[0], span[1] + alone), "")

    def _anew(self, key: str, flag: Flag | None, new: Any) -> Iterator[SourceText]:
        """A switch that goes off is removed. Another flag is written like the last one, and after it."""
        if flag and not flag.values and not new:
            yield from self._removed(flag)
        if not self.flags:
            return
        like = max(self.flags.values(), key=lambda other: (bool(other.values), other is flag))
        head = spelling(like.head)
        start = "--" if head.startswith("-") else ""
        spells_booleans = any(isinstance(_value(other, ""), bool) and other.values for other in self.flags.values())
        values = [as_word(item) for item in (new if isinstance(new, list) else [new])]
        if new is True and start and not spells_booleans:
            words = [start + key]
        else:
            words = [f"{start}{key}={as_word(new)}"] if head.endswith("=") else [start + key, *values]
        last = flag or list(self.flags.values())[-1]
        for _, end in _extents(*[((last.values and last.values[-1]) or last.head)[-1]] * 2):
            yield from self._inserted(end, words, like)

    def _inserted(self, at: int, words: list[str], like: Flag) -> Iterator[SourceText]:
        """argparse reads a line as one word, so the new flag is laid out as the others are."""
        between = self.text[like.head[-1].sites[0][1] :][:1] if len(words) > 1 else ""
        one_line = "\n" not in self.text.strip() and len(self.flags) > 1
        end = (self.text + "\n").index("\n", at)
        yield self.source.replaced((end, end), (" " if one_line else "\n") + between.join(words))

    def _has(self, place: Place, value: Node) -> bool:
        """A word has no type, and a switch that is off is left out."""
        flag, new = self.flags.get(place[0]), value.plain()
        if flag is None:
            return new is False or new is None
        found = self.tree.entries[place[0]].plain()
        texts = [spelling(word) for word in flag.values]
        return repr(found) == repr(new) or texts == [
            as_word(item) for item in (new if isinstance(new, list) else [new])
        ]


def _extents(first: Char, last: Char) -> list[Span]:
    """The stretches of the file that may spell a word from the one character to the other, innermost first."""
    pairs = zip(reversed(first.sites), reversed(last.sites), strict=False)
    return [(start, end) for (start, _), (_, end) in pairs if start < end][::-1]
