"""What a command line tells Hydra: the primary config, and the overrides."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.configs.formats import limits, read_text
from sweeps.configs.inheritance.hydra.defaults import option_file
from sweeps.core.errors import SpecError

_OVERRIDE = re.compile(r"(\+\+|\+|~|)([A-Za-z_][\w./-]*)(?:@([\w.]*))?(?:=(.*))?", re.DOTALL)
_TOKEN = re.compile(
    r"""\s*(?:([\[\]{},])|'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|((?:\\.|\$\{[^{}]*\}|[^\[\]{},'"\\])+))""", re.DOTALL
)
_KEY = re.compile(r"\s*([^\s\[\]{},:]+)\s*:")
_INT = re.compile(r"[-+]?(0|[1-9](_?\d){0,100})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)", re.ASCII | re.IGNORECASE)
_CONSTANTS = {"null": None, "true": True, "false": False}
_TRIALS_FILE = ("${sweep.config}", "${sweep.variant}")


@dataclass(frozen=True)
class Override:
    word: str
    sign: str  # "", "+", "++" or "~"
    key: str
    package: str | None
    value: Any


@dataclass(frozen=True)
class HydraCommand:
    overrides: tuple[Override, ...] = ()
    config_name: str | None = None
    primary: Path | None = None  # where the script or the command says that it is
    selects: bool = False  # the command alone decides which config runs


def read_command(words: Sequence[str], root: Path) -> HydraCommand:
    """Words with a placeholder differ from trial to trial, so they are no part of the base."""
    ends = (at + 1 for at, word in enumerate(words) if word.endswith(".py") and "=" not in word)
    modules = (at + 2 for at, word in enumerate(words[:-1]) if word == "-m")
    start = next(ends, None) or next(modules, None)
    script = words[start - 1] if start else ""
    path = root / (script if script.endswith(".py") else script.replace(".", "/") + ".py")
    arguments = words[
        start or next((at + 1 for at, word in enumerate(words) if "=" not in word and word != "env"), 0) :
    ]
    declared = _declared(path)
    name = _option(arguments, "--config-name", "-cn") or declared.get("name")
    folder = _option(arguments, "--config-path", "-cp") or declared.get("path")
    primary = option_file(path.parent / folder, name) if name and folder is not None else None
    overrides = tuple(filter(None, map(_override, arguments)))
    open_ended = any(mark in word for word in words for mark in _TRIALS_FILE) or any(
        (path.parent / (folder or "") / word.lstrip("+").partition("=")[0]).is_dir()
        for word in arguments
        if "=${" in word and len(word) < 200
    )
    return HydraCommand(overrides, name, primary, selects=primary is not None and not open_ended)


def _declared(script: Path) -> dict[str, str]:
    """`config_path` and `config_name`, as in the script's `@hydra.main`."""
    with suppress(SpecError):
        if os.path.isfile(script) and (call := re.search(r"^@hydra\.main\(([^)]*)", read_text(script), re.MULTILINE)):
            return dict(re.findall(r"""config_(path|name)\s*=\s*["']([^"']*)["']""", call[1]))
    return {}


def _option(words: Sequence[str], *names: str) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in names and "${" not in (value := value if equals else following):
            return value
    return None


def _override(word: str) -> Override | None:
    match = _OVERRIDE.fullmatch(word)
    if not match or "${" in word.replace("$${", "") or (match[4] is None and match[1] != "~"):
        return None
    text = (match[4] or "").replace("$${", "${")
    try:
        value, end = _value(text, 0, 0) if text.strip() else ("", len(text))
    except ValueError:
        return None
    # What is left over makes it a sweep of Hydra's own, such as `lr=1,2`.
    return None if text[end:].strip() else Override(word, match[1], match[2], match[3], value)


def _value(text: str, at: int, depth: int) -> tuple[Any, int]:
    token = _TOKEN.match(text, at)
    if not token or token[1] in ("]", "}", ",") or depth > limits.MAX_DEPTH:
        raise ValueError(text)
    if token[4] is not None:
        return _primitive(token[4].strip()), token.end()
    if not token[1]:
        return re.sub(r"""\\(['"])""", r"\1", token[2] or token[3] or ""), token.end()
    items: dict[Any, Any] = {}
    at = token.end()
    while (mark := _TOKEN.match(text, at)) and mark[1] not in ("]", "}"):
        at = mark.end() if mark[1] == "," else at
        key = _KEY.match(text, at) if token[1] == "{" else None
        items[_primitive(key[1]) if key else len(items)], at = _value(text, key.end() if key else at, depth + 1)
    if not mark:
        raise ValueError(text)
    return (items if token[1] == "{" else list(items.values())), mark.end()


def _primitive(text: str) -> Any:
    if _INT.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _CONSTANTS.get(text.lower(), re.sub(r"\\([\\()\[\]{}:=, \t])", r"\1", text))
