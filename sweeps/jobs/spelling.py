"""How a value is written for argparse, for Hydra and for a shell."""

import math
import re
import shlex
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from sweeps.jobs.secrets import revealed, safe_to_quote

_HYDRA_OPAQUE = re.compile(r"""\\[\\()\[\]{}:=, \t]|\$\{[^}]+\}""")  # an escape, or an interpolation
_HYDRA_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_HYDRA_WORD = r"[\w/\\+.$%*@?|-]"
_HYDRA_ELEMENT = rf"(?: *\0 *| *(?:{_HYDRA_WORD}|:)(?:{_HYDRA_WORD}|[: ])*)"  # NUL stands for one that has been read
_HYDRA_PAIR = rf" *{_HYDRA_WORD}(?:{_HYDRA_WORD}| )*:{_HYDRA_ELEMENT}"
_HYDRA_NESTED = re.compile(
    rf"\[(?: *|{_HYDRA_ELEMENT}(?:,{_HYDRA_ELEMENT})*)\]|\{{(?: *|{_HYDRA_PAIR}(?:,{_HYDRA_PAIR})*)\}}"
    rf"|\b(?:int|float|str|bool|json_str)\({_HYDRA_ELEMENT}\)",
    re.ASCII,
)
_SHELL_PIECE = re.compile(r"(\$\{envvar:\w+\}|[\x00-\x08\x0b-\x1f\x7f-\x9f]+)")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else str(safe_to_quote(value))


def as_word(value: Any) -> str:
    """For a word of its own. To argparse -1e-05 is an unknown option, and -0.00001 a number."""
    if isinstance(value, float) and -math.inf < value < 0 and "e" in repr(value):
        return f"{value:.1f}" if value.is_integer() else f"{Decimal(repr(value)):f}"
    return as_text(value)


def for_hydra(value: Any) -> str:
    """Text that is one value in Hydra's grammar stays as it is: `[1,2]`, `null`, `${oc.env:HOME}`."""
    return (
        value if isinstance(value, str) and _is_hydra_value(revealed(value)) else _hydra_literal(safe_to_quote(value))
    )


def _hydra_literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_hydra_literal, value))}]"
    if isinstance(value, dict):
        keys = (re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", str(key)) for key in value)
        return (
            "{"
            + ", ".join(f"{key}: {_hydra_literal(item)}" for key, item in zip(keys, value.values(), strict=True))
            + "}"
        )
    if isinstance(value, str):  # only the backslashes before a quote, the closing one too, are doubled
        return "'" + re.sub(r"\\+(?='|\Z)", r"\g<0>\g<0>", value).replace("'", "\\'") + "'"
    return "null" if value is None else str(value)


def _is_hydra_value(text: str) -> bool:
    rest, count = _HYDRA_OPAQUE.sub("x", _HYDRA_QUOTED.sub("\0", text)).replace("\t", " "), 1
    while count:
        rest, count = _HYDRA_NESTED.subn("\0", rest)
    return bool(re.fullmatch(f" *|{_HYDRA_ELEMENT}", rest, re.ASCII))


def shell_line(words: Iterable[str], variables: Iterable[str] = ()) -> str:
    """Fit to print and to paste: the shell reads `variables` itself, and no control character is raw."""
    known = {f"${{envvar:{name}}}": f'"${name}"' for name in variables}

    def quoted(piece: str) -> str:
        if _SHELL_PIECE.fullmatch(piece) and piece[0] != "$":
            return "\"$(printf '" + "".join(f"\\{byte:03o}" for byte in piece.encode()) + "')\""
        return known.get(piece) or shlex.quote(piece)

    return " ".join("".join(map(quoted, filter(None, _SHELL_PIECE.split(word)))) or "''" for word in words)
