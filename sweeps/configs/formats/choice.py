"""Which format a config file is in."""

import importlib
import re
from pathlib import Path

from sweeps.configs.formats.reading import FORMATS, Document, read_document
from sweeps.configs.formats.text import SourceText, read_within_limits

# By class: the suffixes, and for those that several formats use, how the first line that is no comment starts.
TEXT_FORMATS = {
    "python.PythonDocument": (".py", None),
    "gin.GinDocument": (".gin", None),
    "shell.ShellDocument": (
        ".sh .bash .slurm .sbatch .sb .pbs",
        r"(\w+=\S* +)*(python|torchrun|deepspeed|accelerate) ",
    ),
    "flags.FlagsDocument": (".flags .args", r"--?[A-Za-z]"),
    "ini.IniDocument": (".ini", r"\[[^\[\],\n]+\][ \t]*([#;].*)?$|[\w.-]+[ \t]*(=|\{[ \t]*$)"),
}
_SHARED_SUFFIXES = (".txt", ".cfg", ".conf", ".config")
_FIRST_LINE = re.compile(r"^[ \t]*([^\s#;].*)", re.MULTILINE)
_SHEBANG = re.compile(r"#!.*\b(ba|z|da)?sh\b")


def family_of(path: Path) -> str | None:
    """Files of one family can be variants of one another. None for a suffix that no format has."""
    suffix = path.suffix.lower()
    if suffix in FORMATS:
        return "data"
    return "text" if suffix in _SHARED_SUFFIXES else _by_suffix(suffix)


def read_config(path: Path, root: Path) -> Document:
    """What no other format claims is YAML."""
    if path.suffix.lower() in FORMATS:
        return read_document(path)
    source = SourceText(path, root)
    name = _by_suffix(path.suffix.lower()) or _by_content(source.text())
    if name is None:
        return read_document(path)
    module, _, kind = name.rpartition(".")
    return read_within_limits(getattr(importlib.import_module(f"{__package__}.{module}"), kind), source)


def _by_suffix(suffix: str) -> str | None:
    return next((name for name, (suffixes, _) in TEXT_FORMATS.items() if suffix in suffixes.split()), None)


def _by_content(text: str) -> str | None:
    if _SHEBANG.match(text):
        return _by_suffix(".sh")
    first = _FIRST_LINE.search(text)
    return next(
        (name for name, (_, start) in TEXT_FORMATS.items() if first and start and re.match(start, first[1])), None
    )
