"""Values as Python, gin and flags spell them."""

import ast
import math
import re
import warnings
from typing import Any

from sweeps.configs.formats.tree import Node, Unknown
from sweeps.core.errors import SpecError

_INT = re.compile(r"[-+]?(0|[1-9](_?\d){0,40})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}


def parse_python(text: str) -> ast.Module:
    with warnings.catch_warnings():  # about the user's backslashes
        warnings.simplefilter("ignore")
        return ast.parse(text)


def python_literal(node: Node) -> str:
    if node.is_mapping:
        items = {key: python_literal(child) for key, child in node.entries.items()}
        return "{" + ", ".join(f"{key!r}: {item}" for key, item in items.items()) + "}"
    if node.is_list:
        inner = ", ".join(map(python_literal, node.value))
        return f"({inner}{',' * (len(node.value) == 1)})" if node.style == "(" else f"[{inner}]"
    if isinstance(node.value, Unknown):
        raise SpecError(f"{node.value} is known only when the config runs, so it cannot be written anew.")
    if isinstance(node.value, float) and not math.isfinite(node.value):
        return f"float('{node.value}')"
    return repr(node.value)


def word_value(word: str) -> Any:
    """What an argument parser would most likely make of the word."""
    if _INT.fullmatch(word):
        return int(word)
    if _FLOAT.fullmatch(word):
        return float(word)
    if word[:1] + word[-1:] in ("[]", "()") and not re.search(r"[\[\](){}]", word[1:-1]):
        return [unquoted_value(item.strip()) for item in word[1:-1].split(",") if item.strip()]
    return _CONSTANTS.get(word.lower(), word)


def unquoted_value(word: str) -> Any:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word_value(word)


def as_word(value: Any, like: str = "") -> str:
    """`like` is the word that it replaces, whose case and brackets it keeps."""
    if isinstance(value, list):
        quote = next((mark for mark in "'\"" if mark in like), "")
        items = (f"{quote}{item}{quote}" if isinstance(item, str) else as_word(item) for item in value)
        return ("({})" if like.startswith("(") else "[{}]").format((", " if ", " in like else ",").join(items))
    if isinstance(value, bool) and like in ("true", "false"):
        return str(value).lower()
    return str(value)
