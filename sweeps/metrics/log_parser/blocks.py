"""Records that take several lines: a spread dict, a broken tensor, a box of keys and values. Each becomes one."""

import re

from sweeps.metrics.log_parser.tables import boxed_pair

_MAX_LINES = 2000
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'""")
_FIRST_KEY = re.compile(r"""\{\s*u?["']""")
_OPEN_TENSOR = re.compile(r"Tensor\(shape=(?:[^()]|\([^()]*\))*$")
_TENSOR_VALUE = re.compile(r" +\[?[-\w.+]+\]?\)")
_GOES_ON = re.compile(r"""\s*(?:u?["'{}\[\]]|[^\s:]+,?\s*$|-?\d[^:]*$|$)""")


def _depth(text: str) -> int:
    bare = _QUOTED.sub("", text)
    return bare.count("{") - bare.count("}")


def opens_a_dict(body: str) -> bool:
    if "{" not in body:
        return False
    last = body.rstrip()[-1]
    return (last == "{" or (last in ",[" and bool(_FIRST_KEY.search(body)))) and _depth(body) > 0


def ends_in_a_tensor(body: str) -> bool:
    """Paddle breaks the line between a tensor's attributes and its value."""
    return body.endswith(",") and bool(_OPEN_TENSOR.search(body[-200:]))


class BrokenTensor:
    def __init__(self, first: str) -> None:
        self._first = first

    def joined(self, rest: str) -> str | None:
        return f"{self._first} {rest.strip()}" if _TENSOR_VALUE.match(rest) else None

    def as_line(self) -> str:
        return self._first[: self._first.rfind("Tensor(")]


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
    def __init__(self, first: str) -> None:
        self._pairs: list[str] = []
        self._section = ""
        self.add(first)

    def add(self, body: str) -> bool:
        """Returns whether the line is a row of the box."""
        cells = boxed_pair(body)
        if not cells or len(self._pairs) >= _MAX_LINES:
            return False
        key, value = (cell.replace('"', "") for cell in cells)
        if key.endswith("/") and not value:
            self._section = key
        else:
            self._pairs.append(f'"{self._section}{key}": {value}')
        return True

    def as_line(self) -> str:
        return "{" + ", ".join(self._pairs) + "}"
