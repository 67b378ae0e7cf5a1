"""The trainer's own source: its script, and the files of the project that this starts or imports. Nothing is run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeps.configs.formats import read_text
from sweeps.core.errors import SpecError

_MOST_FILES = 30
_SHELLS = (".sh", ".bash", ".sbatch", ".slurm")


class Source:
    def __init__(self, script: str) -> None:
        """`script` is a path or a module's name."""
        path = Path(script) if os.path.isfile(script) else next(_module_files(script, Path()), None)
        own = _text_of(path) if path else ""
        is_shell = path and (path.suffix in _SHELLS or re.match(r"#!.*\b(ba|z|da)?sh\b", own))
        self.shell = re.sub(r"(?m)^\s*#.*", "", own) if is_shell else ""
        self.is_shell = bool(is_shell)
        started = re.findall(r"([\w./-]+\.py)\b|python\S* +(?:-u +)?-m +([\w.]+)", self.shell)
        scripts = [
            Path(file.lstrip("/")) if file else next(_module_files(name, Path()), Path()) for file, name in started
        ]
        scripts = [found for one in scripts for found in (one, Path(script).parent / one) if os.path.isfile(found)]
        scripts = scripts if is_shell or not path else [path]
        texts = {script: _text_of(script) for script in scripts[:_MOST_FILES]}
        self.main = "\n".join(texts.values())
        self.trees = list(map(_parsed, texts.values()))
        imported = [file for script, tree in zip(texts, self.trees, strict=True) for file in _imports(tree, script)]
        for file in list(dict.fromkeys(file for file in imported if file not in texts))[:_MOST_FILES]:
            texts[file] = _text_of(file)
            tree = _parsed(texts[file])
            tree.body = [node for node in tree.body if not _runs_only_as_script(node)]
            self.trees.append(tree)
        self.text = "\n".join([self.shell, *texts.values()])

    @property
    def drops_arguments(self) -> bool:
        """A shell script that hands its trainer nothing of what it is given."""
        return self.is_shell and not re.search(r"\$\{?[@*#]|getopts|parse_options", self.shell)

    def redirections(self) -> list[str]:
        """The files into which a shell script sends its trainer's output."""
        return re.findall(r"""(?<![2-9])>>? *["']?(\w[\w./-]*\.(?:log|txt|out))\b""", self.shell)

    def positional_names(self) -> dict[int, str]:
        """What a shell script calls its arguments: `LR=$1`, or `--lr "$2"`."""
        found = re.findall(r"""([A-Za-z][\w.-]*)(?:=| +)"?\$\{?([1-9])\b""", self.shell)
        return {int(number): name.replace("-", "_") for name, number in reversed(found)}


def calls(tree: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def name_of(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{name_of(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def literal(node: ast.AST | None) -> Any:
    """None where only running would tell."""
    with suppress(ValueError, TypeError, RecursionError):
        return ast.literal_eval(node)  # type: ignore[arg-type]
    return None


def _text_of(path: Path) -> str:
    with suppress(SpecError):
        return read_text(path)
    return ""


def _parsed(text: str) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return ast.Module([], [])


def _module_files(name: str, *roots: Path) -> Iterator[Path]:
    stem = name.replace(".", "/").strip("/")
    paths = (root / f"{stem}{ending}" for root in roots for ending in (".py", "/__main__.py", "/__init__.py") if stem)
    return (Path(os.path.normpath(path)) for path in paths if os.path.isfile(path))


def _imports(tree: ast.Module, script: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or ""
            for name in (module, *(f"{module}.{alias.name}" for alias in node.names)):
                files = _module_files(name, script.parent, Path(), Path("src"))
                yield from (file for file in files if file.name != "__main__.py")


def _runs_only_as_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and name_of(getattr(node.test, "left", node)) == "__name__"
