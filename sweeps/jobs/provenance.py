"""Which code and configs a trial ran: the git commit, and hashes of what its command names and of what those use."""

import contextlib
import glob
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sweeps.core.evidence import AS_LOADED, COMMIT, IMPORTS, Evidence
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.param_usage import uses_config

_MOST_NAMED = 12
_MOST_USED = 400
_WHOLE = 1 << 20  # bytes; of a larger file only the size and the start count
_SCRIPTS = ("py", "sh", "bash", "sbatch", "R", "jl", "js", "lua", "pl", "rb")
_CONFIGS = ("yaml", "yml", "toml", "gin", "ini", "cfg")
_MENTION = re.compile(
    rf"[\w./-]{{1,200}}\.(?:{'|'.join(_SCRIPTS + _CONFIGS)})\b|[\w./-]{{0,200}}(?:conf|param)\w*(?:/[\w-]+)?\.json"
)
_JOINT = re.compile(r"""["'] ?[,/] ?["']""")  # of a path that is built from parts
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +([\w.]+) +import +(\([^)]*|.*)|import +(.*))")
_MODULE = re.compile(r"(?:^|\s)-m\s+([\w.]+)")
_HYDRA_APP = re.compile(r"""config_path ?= ?["']([^"']+)["'],\s*config_name ?= ?["']([\w/-]+)""")
_HYDRA_DEFAULT = re.compile(r"(?m)^ *- +(?:override +)?/?([\w/]+)(?:: +([\w.-]+))? *$")
_COMMENT = re.compile(rb"(?m)^[ \t]*(?:#(?![!A-Z]| @).*)?\r?\n")


@dataclass(frozen=True)
class _File:
    version: tuple[int, ...]
    digest: str
    uses: tuple[str, ...]


class Provenance:
    """Reads a file again only once it has changed."""

    def __init__(self, loaded: LoadedSweep) -> None:
        sweep = self._sweep = loaded.sweep
        self._workdir = os.path.join(sweep.workdir, "")
        self._file = loaded.path and os.path.abspath(loaded.path)  # a script may mention the sweep file
        self._known: dict[str, _File] = {}
        self._git = _git_folder(Path(sweep.workdir))
        searched = sweep.env.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")).split(os.pathsep)
        self._roots = list(dict.fromkeys(os.path.join(sweep.workdir, root) for root in ("", "src", *searched)))
        values = [
            value
            for parameter in sweep.space.parameters.values()
            for value in getattr(parameter, "choices", [getattr(parameter, "value", None)])
            if isinstance(value, str)
        ]
        text = " ".join((*sweep.command, *sweep.env.values(), *values))
        words = re.split(r"""[\s=,;'"]+""", text)
        for word in [word for word in words if "${" in word and "${sweep." not in word and word.endswith(_CONFIGS)]:
            words += glob.glob(re.sub(r"\$\{.*?\}", "*", word), root_dir=sweep.workdir)  # configs/${model}.yaml
        self._named = [os.path.normpath(os.path.join(sweep.workdir, word)) for word in words if word]
        self._named += [
            path for module in _MODULE.findall(text) for path in _modules(self._roots, f"{module}.__main__")
        ]
        self._rendered: dict[str, str] = {}
        if loaded.variants and sweep.base is not None:
            source = os.path.abspath(loaded.variants.source(sweep.base))
            if uses_config(sweep):
                digest = _digest(json.dumps(sweep.base_settings, default=str).encode())
                self._rendered[self._shown(source)] = f"{digest} {AS_LOADED}"
            else:
                self._named.append(source)
        self._named = [path for path in dict.fromkeys(self._named) if os.path.isfile(path)][:_MOST_NAMED]

    def now(self) -> Evidence:
        """For a trial that has just started."""
        files = self._read_all(self._named)
        code = self._rendered | {self._shown(path): files.pop(path).digest for path in self._named if path in files}
        if files:  # one hash for them all, and the name of the one that changed last
            latest = max(files, key=lambda path: files[path].version[0])
            digest = _digest("".join(files[path].digest for path in sorted(files)).encode())
            code[IMPORTS] = f"{digest} {self._shown(latest)}"
        if commit := self._git and _commit(self._git):
            code[COMMIT] = commit
        return Evidence(code=code)

    def _shown(self, path: str) -> str:
        return path.removeprefix(self._workdir)

    def _read_all(self, named: Sequence[str]) -> dict[str, _File]:
        files: dict[str, _File] = {}
        waiting = list(named)
        for path in waiting:
            if path not in files and len(files) < _MOST_USED and (file := self._read(path)):
                files[path] = file
                waiting += (
                    used for used in file.uses if self._shown(used) not in self._rendered and used != self._file
                )
        return files

    def _read(self, path: str) -> _File | None:
        try:
            found = os.stat(path)
            version = found.st_ctime_ns, found.st_size, found.st_ino
            if not stat.S_ISREG(found.st_mode):
                return None
            if path not in self._known or self._known[path].version != version:
                with open(path, "rb") as file:
                    data = file.read(_WHOLE)
                if path.rpartition(".")[2] in _SCRIPTS + _CONFIGS or data.startswith(b"#!"):
                    data = _COMMENT.sub(b"", data)
                    uses = dict.fromkeys(map(os.path.normpath, self._used_by(path, data.decode(errors="replace"))))
                    self._known[path] = _File(version, _digest(data), tuple(filter(os.path.isfile, uses)))
                else:
                    self._known[path] = _File(version, _digest(data + b"%d" % found.st_size), ())
        except OSError:
            return None
        return self._known[path]

    def _used_by(self, path: str, text: str) -> Iterator[str]:
        """Paths that it may import or read. Installed packages are not followed."""
        folder = os.path.dirname(path)
        for word in set(re.findall(r"[\w./-]+", f"{text} {_JOINT.sub('/', text)}")):
            if _MENTION.fullmatch(word):
                yield from (os.path.join(root, word.lstrip("/")) for root in (folder, self._workdir))
        for module in _MODULE.findall(text):
            yield from _modules(self._roots, f"{module}.__main__")
        for config_path, name in _HYDRA_APP.findall(text):
            yield os.path.join(folder, config_path, f"{name}.yaml")
        if path.endswith(".yaml"):
            yield from (os.path.join(folder, *filter(None, parts)) + ".yaml" for parts in _HYDRA_DEFAULT.findall(text))
        for package, members, plain in _IMPORT.findall(text) if path.endswith(".py") else ():
            dots = len(package) - len(package.lstrip("."))
            roots = [os.path.join(folder, *[".."] * (dots - 1))] if dots else [folder, *self._roots]
            for name in re.findall(r"(?:^|[,(])\s*([\w.*]+)", members or plain):
                yield from _modules(roots, f"{package}.{name}".strip("."))


def _modules(roots: Sequence[str], dotted: str) -> Iterator[str]:
    for root in roots:
        for part in dotted.split("."):
            root = os.path.join(root, part)
            yield from (f"{root}.py", os.path.join(root, "__init__.py"))
            if not os.path.isdir(root):
                break


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _git_folder(workdir: Path) -> Path | None:
    with contextlib.suppress(OSError, ValueError):
        for folder in (workdir, *workdir.parents):
            if (git := folder / ".git").is_file():  # a worktree or a submodule
                return folder / git.read_text().removeprefix("gitdir:").strip()
            if git.is_dir():
                return git
    return None


def _commit(git: Path) -> str:
    """Read from git's files, since starting git would take longer than a short trial."""
    with contextlib.suppress(OSError, ValueError):
        head = (git / "HEAD").read_text().strip()
        if not head.startswith("ref: "):
            return head
        if (git / "commondir").exists():
            git /= (git / "commondir").read_text().strip()
        if (branch := git / head[5:]).exists():
            return branch.read_text().strip()
        if found := re.search(rf"(?m)^(\w+) {re.escape(head[5:])}$", (git / "packed-refs").read_text()):
            return found[1]
    return ""
