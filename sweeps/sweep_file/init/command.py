"""The user's command, and the places in it where placeholders belong."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeps.configs.formats.scalars import unquoted_value
from sweeps.jobs.placeholders import split_command

_ASSIGNMENT = re.compile(r"""\s*(?:env\s+)?([A-Za-z_]\w*)=((?:'[^']*'|"[^"]*"|[^\s'"])*)\s+""")
_YACS_KEY = re.compile(r"[A-Z_]+(?:\.[A-Z0-9_]+)+|OUTPUT_DIR")
_LAUNCHER_MODULE = re.compile(r"torch\.distributed\.\w+|accelerate\.\S+|deepspeed\S*")
_BARE = re.compile(r"(?:[\w@%+=:,./\[\]-]|\$\{[^{}\s'\"\\]+\})+")


def key_of(option: str) -> str:
    return option.lstrip("-+").replace("-", "_")


@dataclass(frozen=True)
class Slot:
    """A value in the command: a word, or what follows `prefix` in one."""

    index: int
    option: str  # as written; empty for a positional word
    prefix: str
    text: str

    @property
    def key(self) -> str:
        return key_of(self.option)

    @property
    def value(self) -> Any:
        return unquoted_value(self.text, strict=True)


@dataclass
class UserCommand:
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, given: Sequence[str]) -> "UserCommand":
        """One item is a whole command line. Leading `NAME=value` words become `env`."""
        words, env = list(given), {}
        if len(words) > 1:
            while len(words) > 1 and (setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[words[0] == "env"], re.S)):
                env[setting[1]] = setting[2]
                del words[words[0] == "env"]
            return cls(list(split_command(words[bool(env) and words[0] == "env" :])), env)
        line = words[0]
        while setting := _ASSIGNMENT.match(line):
            env[setting[1]] = "".join(shlex.split(setting[2]))
            line = line[setting.end() :]
        return cls(list(split_command(line)), env)

    def copy(self) -> "UserCommand":
        return UserCommand(list(self.words), dict(self.env))

    @property
    def script(self) -> int:
        """Where the trainer is named. The words before it are a launcher's, and those after it are its own."""
        for index, (before, word) in enumerate(zip(("", *self.words), self.words, strict=False)):
            is_launched = index < 2 or not re.search(r"(?i)conf|cfg", before) or not before.startswith("-")
            if is_launched and re.fullmatch(r"[^=\s-][^=]*\.(py|sh|bash|sbatch|slurm|R|jl)", word):
                is_subcommand = index > 1 and not any(map(_is_launcher, self.words[:index]))
                return 0 if is_subcommand else index  # `mim train config.py`
            if before in ("-m", "--module") and not _LAUNCHER_MODULE.fullmatch(word):
                return index if any(map(_is_launcher, self.words[:index])) else 0
        return int(len(self.words) > 1 and _is_launcher(self.words[0]) and not self.words[1].startswith("-"))

    def slots(self, of_launcher: bool = False) -> Iterator[Slot]:
        script = self.script
        for index in range(1, script) if of_launcher else range(script + 1, len(self.words)):
            before, word = self.words[index - 1 : index + 1]
            if joined := re.fullmatch(r"(([-+]*[A-Za-z_][\w./@-]*)=)(.*)", word, re.DOTALL):
                yield Slot(index, joined[2], joined[1], joined[3])
            elif not re.match(r"--|-[A-Za-z]", word):
                is_named = re.fullmatch(r"--?[A-Za-z][\w.-]*", before) or _YACS_KEY.fullmatch(before)
                yield Slot(index, before if is_named and index != script + 1 else "", "", word)

    @property
    def joins_values(self) -> bool:
        """Whether its options are spelt `--key=value`."""
        options = [slot for slot in self.slots() if slot.option.startswith("--")]
        return bool(options) and all(slot.prefix for slot in options)

    def put(self, slot: Slot, text: str) -> None:
        self.words[slot.index] = slot.prefix + text

    def remove(self, slot: Slot) -> None:
        del self.words[slot.index - bool(slot.option and not slot.prefix) : slot.index + 1]

    def add(self, words: Sequence[str]) -> None:
        """At the end, but options go before a list that would swallow them, such as `--opts KEY.NAME value`."""
        rest = range(self.script + 1, len(self.words))
        lists = (at for at in rest if self.words[at] in ("--", "--opts") or _YACS_KEY.fullmatch(self.words[at]))
        at = next(lists, len(self.words)) if words[0].startswith("-") else len(self.words)
        self.words[at:at] = words

    def __str__(self) -> str:
        return " ".join(word if _BARE.fullmatch(word) else shlex.quote(word) for word in self.words)


def _is_launcher(word: str) -> bool:
    names = r"python[\d.]*|\$\{sweep\.python\}|(ba|z|da)?sh|torchrun|deepspeed|accelerate|sbatch|uv|Rscript|julia"
    return bool(re.fullmatch(names, word.rpartition("/")[2]))
