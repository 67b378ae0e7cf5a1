"""Lines of `key = value`, alone or in sections: INI, configargparse, darknet, and blocks in braces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sweeps.configs.formats import limits
from sweeps.configs.formats.literals import as_word, unquoted_value
from sweeps.configs.formats.text import SourceText, Span, TextDocument, WorkLimit, line_at
from sweeps.configs.formats.tree import Node, Place, Unknown, from_plain
from sweeps.core.errors import SpecError

_LINE = re.compile(
    r"""[^\S\n]*(?![^\S\n])(?:
        \[(?P<section>[^\]\n]+)\]
      | (?P<block>[\w.-]+)[^\S\n]*(?:=[^\S\n]*)?\{(?=[^\S\n]*(?:\#.*)?$)
      | (?P<close>\}),?
      | (?P<key>[^\s=:#;\[](?:[^=:#\n]*[^\s=:#])?)(?:[^\S\n]*[=:][^\S\n]*(?P<value>
            "[^"\n]*"(?!\S) | '[^'\n]*'(?!\S) | \[[^\[\]=]*\](?!\S) | (?:\S|[^\S\n]+(?=[^\s#;]))*
        ))?
    )?[^\S\n]*(?:[#;].*)?$\n?""",
    re.VERBOSE | re.MULTILINE,
)
_CONTINUED = re.compile(r"([ \t]+)[^\s#;][^=\n]*$\n?", re.MULTILINE)


@dataclass(frozen=True)
class IniDocument(TextDocument):
    values: dict[Place, Span]  # for a key that stands alone, an empty span at its end
    bodies: dict[Place, Span]  # what follows each section's header

    @classmethod
    def read(cls, source: SourceText) -> "IniDocument":
        text, budget = source.text(), WorkLimit(source.path)
        open_: list[tuple[Place, Node]] = [((), Node({}))]
        values: dict[Place, Span] = {}
        bodies: dict[Place, Span] = {(): (0, 0)}
        repeats: dict[str, int] = {}
        at = 0
        while at < len(text):
            budget.spend()
            line = _LINE.match(text, at)
            if line is None or (line["close"] and len(open_) == 1):
                raise SpecError(f"{source.path}, line {line_at(text, at)}: not valid INI. Write it as 'key = value'.")
            at = line.end()
            if name := (line["section"] or "").strip():
                del open_[1:]
                repeats[name] = repeats.get(name, 0) + 1  # darknet repeats [convolutional]
                name += f"_{repeats[name]}" if repeats[name] > 1 else ""
            place, section = open_[-1]
            if name := name or line["block"]:
                if len(open_) > limits.MAX_DEPTH:
                    raise SpecError(f"{source.path}: {limits.TOO_DEEP}")
                section.value[name] = Node({})
                open_.append(((*place, name), section.value[name]))
                bodies[(*place, name)] = at, at
            elif line["close"]:
                open_.pop()
            elif key := line["key"]:
                start, end = line.span("value") if line["value"] is not None else (line.end("key"),) * 2
                while (more := _CONTINUED.match(text, at)) and len(more[1]) > line.start("key") - line.start():
                    at, end = more.end(), more.start() + len(more[0].rstrip())
                if text[start:end].endswith(",") and len(open_) > 1 and "\n" not in text[start:end]:
                    end -= 1
                section.value[key] = Node(True) if line["value"] is None else _value(text[start:end])
                values[(*place, key)] = start, end
                bodies[place] = bodies[place][0], at
        return cls(source.path, "ini", text, open_[0][1], source, (), (), values, bodies)

    def edits(self, place: Place, value: Node) -> Iterator[SourceText]:
        if place in self.values:
            start, end = self.values[place]
            old = self.text[start:end]
            quote = old[0] if old[:1] in ("'", '"') and isinstance(value.value, str) else ""
            equals = "" if self.text[:start].rstrip(" \t").endswith(("=", ":")) else " = "
            yield self.source.replaced((start, end), equals + quote + as_word(value.plain(), old) + quote)
        elif place[:-1] in self.bodies:
            end = self.bodies[place[:-1]][1]
            line = f"{place[-1]} = {as_word(value.plain())}\n"
            yield self.source.replaced((end, end), "\n" * (self.text[:end][-1:] not in "\n") + line)
        elif len(place) == 2:
            yield self.source.appended(f"\n[{place[0]}]\n{place[1]} = {as_word(value.plain())}")

    def _has(self, place: Place, value: Node) -> bool:
        """A value here has no type: the text "10" is the number too."""
        written = self.text[slice(*self.values[place])] if place in self.values else None
        return written == as_word(value.plain()) or super()._has(place, value)

    def selected(self, section: Place, name: str | None) -> tuple[SourceText, Place]:
        if len(section) != 1 or name is None:
            return self.source, section
        start, end = self.bodies[section]
        return self.source.appended(f"\n[{name}]\n{self.text[start:end].rstrip()}"), (name,)


def _value(written: str) -> Node:
    if re.search(r"%\(\w+\)s", written):
        return Node(Unknown.of(written))
    return from_plain({"yes": True, "no": False}.get(written.lower(), unquoted_value(written.strip())))
