"""What the text of the trainer's script says about how it reads its arguments. Nothing in it is run."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sweeps.definition.sweep import Sweep
from sweeps.jobs.param_usage import options_for

_MOST_BYTES = 1_000_000


class Script:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.text = "".join(map(_start_of, _script_files(sweep)))  # empty where none can be read
        if not self.text and (program := shutil.which(sweep.command[0])) and _start_of(program, 2) == "#!":
            self.text = _start_of(program)

    @property
    def is_hydra_app(self) -> bool:
        own_words = any(re.match(r"\+*hydra[./][\w./]+=|--config-name\b", word) for word in self._sweep.command)
        return own_words or bool(re.search(r"hydra\.main\b|from hydra import .*\bmain\b", self.text))

    @property
    def takes_hydra_values(self) -> bool:
        """Sacred, Ultralytics and others take `key=value` too, but read it as Python."""
        plausible = not self.text or "hydra" in self.text.lower()
        return self.is_hydra_app or ("${args_no_hyphens}" in self._sweep.command and plausible)

    def declaration(self, key: str) -> str | None:
        """The arguments with which argparse or click is told of a parameter's option."""
        for option in options_for(self._sweep, key):
            name = re.sub(r"(?<=\w)(\\-|_)", "[-_]", re.escape(option))
            if found := re.search(rf"""["']{name}["']((?:[^()]|\([^()]*\))*)""", self.text):
                return found[1]
        return None

    def cannot_read_none(self, key: str) -> bool:
        """Whether the word None would be refused, or be text where no option at all gives None."""
        declared = self.declaration(key)
        if declared is None:
            choices = getattr(self._sweep.space.parameters[key], "choices", ())
            return "HfArgumentParser" in self.text and not any(isinstance(choice, str) for choice in choices)
        if re.search(r"\btype\s*=\s*(int|float)\b", declared):
            return True
        is_plain = not re.search(r"\btype\s*=(?!\s*str\b)|\bdefault\s*=(?!\s*None\b)|\brequired\s*=\s*True", declared)
        return is_plain and not self.knows_the_word_none

    @property
    def knows_the_word_none(self) -> bool:
        return bool(re.search(r"""["']None["']|==\s*["']none["']""", self.text)) or self._reads_python

    def reads_booleans(self, key: str) -> bool:
        """Whether the word False is seen to be read as false."""
        declared = self.declaration(key)
        if declared is None:
            return self._reads_python or "HfArgumentParser" in self.text
        return bool(re.search(r"\btype\s*=(?!\s*(bool|str|int|float)\b)", declared))

    @property
    def _reads_python(self) -> bool:
        return bool(re.search(r"literal_eval|configurator|import (fire|tyro)|from sacred|jsonargparse", self.text))


def _script_files(sweep: Sweep) -> Iterator[Path]:
    for before, word in zip(("", *sweep.command), sweep.command, strict=False):
        if word.endswith((".py", ".sh")) and not word.startswith("-"):
            yield Path(sweep.workdir, word)
        elif before == "-m":
            module = word.replace(".", "/")
            yield from (Path(sweep.workdir, name) for name in (f"{module}.py", f"{module}/__main__.py"))


def _start_of(path: str | Path, length: int = _MOST_BYTES) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(length)
    return ""
