"""Records that take several lines: a dict that is spread out, or a box of keys and values. Each becomes one line."""

import re

from sweeps.scraping.text.skeleton import restore
from sweeps.scraping.text.tables import boxed_section
from sweeps.scraping.text.templates import Template

_MAX_LINES = 2000
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'""")
_OPENS = re.compile(r"""\{\s*$|\{\s*u?["'].*[,{\[]\s*$""")
_GOES_ON = re.compile(r"""\s*(?:u?["'{}\[\]]|[^\s:]+,?\s*$|-?\d[^:]*$|$)""")


def _depth(text: str) -> int:
    bare = _QUOTED.sub("", text)
    return bare.count("{") - bare.count("}")


def opens_a_dict(body: str) -> bool:
    return "{" in body and _depth(body) > 0 and bool(_OPENS.search(body))


class SpreadDict:
    def __init__(self, first: str) -> None:
        self.lines = [first]
        self._depth = _depth(first)

    def accepts(self, body: str) -> bool:
        return len(self.lines) < _MAX_LINES and bool(_GOES_ON.match(body))

    def add(self, body: str) -> None:
        self.lines.append(body.strip())
        self._depth += _depth(body)

    @property
    def is_closed(self) -> bool:
        return self._depth <= 0

    def as_line(self) -> str:
        return " ".join(self.lines) + "}" * self._depth


class Box:
    def __init__(self) -> None:
        self._pairs: list[str] = []
        self._section = ""

    def add(self, template: Template, numbers: list[str]) -> None:
        if (section := boxed_section(template.body)) is not None:
            self._section = f"{section}/"
        elif len(self._pairs) < _MAX_LINES:
            key, value = (restore(cell, numbers).replace('"', "") for cell in template.row)
            self._pairs.append(f'"{self._section}{key}": {value}')

    def as_line(self) -> str:
        return "{" + ", ".join(self._pairs) + "}"
