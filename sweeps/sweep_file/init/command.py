"""The user's command, and the places in it where placeholders belong."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.configs.formats.reading import FORMATS
from sweeps.configs.formats.scalars import unquoted_value
from sweeps.jobs.placeholders import split_command

_MOST_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True)
class Slot:
    """A value in the command: a word, or what follows `prefix` in one."""

    index: int
    option: str  # without hyphens; empty for a positional word
    prefix: str
    text: str

    @property
    def key(self) -> str:
        return self.option.replace("-", "_")

    @property
    def value(self) -> Any:
        return unquoted_value(self.text, strict=True)


class UserCommand:
    def __init__(self, given: Sequence[str]) -> None:
        """One item is a whole command line. Leading `NAME=value` words become `env`."""
        line = given[0] if len(given) == 1 else shlex.join(given)
        self.env: dict[str, str] = {}
        while setting := re.match(r"""\s*([A-Za-z_]\w*)=((?:'[^']*'|"[^"]*"|[^\s'"])*)\s+""", line):
            self.env[setting[1]] = "".join(shlex.split(setting[2]))
            line = line[setting.end() :]
        self.words = list(split_command(line))
        self.source = "\n".join(_start_of(word) for word in self.words if word.endswith((".py", ".sh")))

    @property
    def uses_hydra(self) -> bool:
        return "hydra.main" in self.source or any(word.startswith(("--config-name", "hydra.")) for word in self.words)

    def slots(self) -> Iterator[Slot]:
        for index, (before, word) in enumerate(zip(self.words, self.words[1:], strict=False), start=1):
            if joined := re.fullmatch(r"([-+]*([A-Za-z_][\w./-]*)=)(.*)", word):
                yield Slot(index, joined[2], joined[1], joined[3])
            elif not word.startswith("--"):
                named = re.fullmatch(r"--?([A-Za-z][\w.-]*)|([A-Z_]+(?:\.[A-Z_]+)+)", before)  # or yacs: KEY.NAME value
                yield Slot(index, named[1] or named[2] if named else "", "", word)

    def config_files(self) -> list[Slot]:
        return [slot for slot in self.slots() if Path(slot.text).suffix in FORMATS and os.path.isfile(slot.text)]

    def hydra_config(self) -> str | None:
        """The primary config, as the script's decorator and the command's options name it."""
        script = next((word for word in self.words if word.endswith(".py")), None)
        call = re.search(r"hydra\.main\(([^()]*)\)", self.source)
        if not (script and call):
            return None
        named = dict(re.findall(r"""config_(path|name)\s*=\s*["']([^"']*)["']""", call[1]))
        options = {"config_path": "path", "cp": "path", "config_name": "name", "cn": "name"}
        named |= {options[slot.key]: slot.text for slot in self.slots() if slot.key in options}
        stem = os.path.join(os.path.dirname(script), named.get("path", ""), named.get("name", ""))
        return next((os.path.normpath(path) for path in (stem, f"{stem}.yaml") if os.path.isfile(path)), None)

    def put(self, slot: Slot, name: str) -> None:
        self.words[slot.index] = f"{slot.prefix}${{{name}}}"

    def option_for(self, key: str) -> str | None:
        """The option that the script declares for a key, in the script's own spelling."""
        found = re.search(rf"""["'](--{re.escape(key).replace("_", "[-_]")})["']""", self.source)
        return found[1] if found else None

    def declared_defaults(self) -> dict[str, Any]:
        """The numeric defaults of the script's argparse or click options."""
        pattern = r"""(?:add_argument|option)\([^()]*?["']--([\w-]+)["'][^()]*?default\s*=\s*([\d.eE_-]+)\s*[,)]"""
        return {name.replace("-", "_"): unquoted_value(text) for name, text in re.findall(pattern, self.source)}

    def __str__(self) -> str:
        bare = re.compile(r"(?:[\w@%+=:,./-]|\$\{[^{}\s'\"\\]+\})+")
        return " ".join(word if bare.fullmatch(word) else shlex.quote(word) for word in self.words)


def _start_of(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(_MOST_SOURCE_BYTES)
    except OSError:
        return ""
