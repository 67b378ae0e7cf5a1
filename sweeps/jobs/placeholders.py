"""The syntax of `${name}`, and of a command written as one string."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from sweeps.core.errors import SpecError

PER_TRIAL = ("sweep.trial_dir", "sweep.trial", "sweep.variant", "sweep.config")  # no two trials share these
OWN = (
    *PER_TRIAL,
    *(f"sweep.{name}" for name in ("seed", "gpus", "port", "nodes", "node_rank", "master_addr", "python")),
)
ARGUMENT_LISTS = (
    "args",
    "args_no_hyphens",
    "args_no_equals",
    "args_append_hydra",
    "args_override_hydra",
    "args_no_boolean_flags",
)
ALL_PARAMETERS = (*ARGUMENT_LISTS, "args_json", "args_json_file")
WANDB_WORDS = {"env": "/usr/bin/env", "interpreter": "python"}
VARIABLE = re.compile(r"envvar:([A-Za-z0-9_]+)")

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_SHELL_SYNTAX = re.compile(r"\|\|?|&&?|;|<|[12&]?>.*")


def fill(template: str, value_of: Callable[[str], str]) -> str:
    """One pass, so what a value holds is never read as a placeholder."""

    def replace(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        if not match[2]:
            raise SpecError(f"the ${{ in {template!r} is never closed; add }}, or write $${{ for a literal ${{")
        return value_of(match[1])

    return _PLACEHOLDER.sub(replace, template)


def placeholders_in(value: Any) -> Iterator[str]:
    """The names in a text, or in the texts inside a list or mapping."""
    if isinstance(value, str):
        names: list[str] = []
        fill(value, lambda name: names.append(name) or "")  # type: ignore[func-returns-value]
        yield from names
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from placeholders_in(item)


def whole_placeholder(word: str) -> str | None:
    match = _PLACEHOLDER.fullmatch(word)
    return match[1] if match and match[2] else None


def escape(text: str) -> str:
    return text.replace("${", "$${")


def escape_all_but_own(text: str) -> str:
    """For a W&B file, where `${sweep.trial_dir}` can only be meant for us, and `${oc.env:HOME}` never is."""
    return re.sub(rf"\$\{{(?!({'|'.join(map(re.escape, OWN))})\}})", "$${", text)


def split_command(command: str | list[str]) -> tuple[str, ...]:
    words = split_words(command)
    if not words or not words[0]:
        raise SpecError("is empty; for example, command: python train.py ${args}")
    if setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0]):
        raise SpecError(f"no shell runs the command, so move {words[0]} to env: {{{setting[1]}: {setting[2]}}}")
    return words


def split_words(command: str | list[str]) -> tuple[str, ...]:
    if not isinstance(command, str):
        return tuple(command)
    command = re.sub(r"\\\r?\n|(?<=\s)\\(?=\s)", "", command)  # a continued line, as written or as YAML folded it
    lexer = shlex.shlex(command, posix=True)
    lexer.commenters, lexer.whitespace_split = "", True
    lexer.whitespace += "\N{NO-BREAK SPACE}"  # a command pasted from a web page
    try:
        words = tuple(lexer)
    except ValueError as error:
        raise SpecError(f"cannot be split into words ({str(error).lower()}); mend it, or write a list") from None
    for word in re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "_", command).split():
        if _SHELL_SYNTAX.fullmatch(word):
            raise SpecError(
                f"no shell runs the command, so {word} would be an ordinary argument; put the line in a script. "
                "Each trial's output is kept already"
            )
    return words
