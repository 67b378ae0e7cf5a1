"""What a YAML scalar means: as in PyYAML, except that `1e-5` is a number and a date is text."""

import re
from typing import Any

import yaml

STANDARD = "tag:yaml.org,2002:"
TYPED = {STANDARD + name for name in ("null", "bool", "int", "float")}

_NUMBER = re.compile(r"[-+]?(?:(?:\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+|\.\d+)", re.ASCII)
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(?:0[0-9_]+|[0-9_]+(?::[0-9_.]+)+)")
_resolver = yaml.resolver.Resolver()
_constructor = yaml.constructor.SafeConstructor()


def unquoted_value(text: str, strict: bool = False) -> Any:
    """With `strict`, `010` and `1:30` stay text: nobody who writes a sweep file means 8 and 90."""
    if _NUMBER.fullmatch(text):
        return float(text.replace("_", ""))
    tag = _resolver.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in TYPED or (strict and _OCTAL_OR_BASE_60.fullmatch(text)):
        return text
    try:
        return typed_value(text, tag)
    except ValueError:
        return text


def typed_value(text: str, tag: str) -> Any:
    """Raises ValueError when the text is not of that type."""
    try:
        return _constructor.yaml_constructors[tag](_constructor, yaml.ScalarNode(tag, text))
    except (KeyError, IndexError) as error:
        raise ValueError(text) from error


def needs_quotes(text: str) -> bool:
    """Whether any common loader would take this text for something else."""
    return (
        _resolver.resolve(yaml.ScalarNode, text, (True, False)) != STANDARD + "str"
        or bool(_NUMBER.fullmatch(text))
        or bool(re.fullmatch(r"[-+]?(\d+|0o[0-7]+)", text))
    )


def spell(value: bool | int | float | None) -> str:
    """A float always has a point, since PyYAML reads `1e-05` as text."""
    return yaml.representer.SafeRepresenter().represent_data(value).value
