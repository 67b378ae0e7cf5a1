"""Copies of a project's scripts, for a trainer that runs in a stand-in for its workdir."""

import contextlib
import os
import re
import shutil
from pathlib import Path

CODE = (".py", ".sh", ".bash", ".sbatch", ".slurm", ".r", ".R", ".jl", ".lua")
_LARGEST_SCRIPT = 1 << 20


def is_code(path: Path | os.DirEntry[str]) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if path.name.endswith(CODE):
            return path.is_file() and os.access(path, os.R_OK)
        if "." not in path.name and path.is_file() and path.stat().st_size < _LARGEST_SCRIPT:
            with open(path, "rb") as file:
                return file.read(2) == b"#!"
    return False


class Redirect:
    """Or `cd /home/me/project` would lead back to the user's files."""

    def __init__(self, workdir: str, stand_in: Path) -> None:
        self._new = os.fsencode(stand_in)
        # `/app` may be no path at all, and other characters may need quotes.
        paths = [path for path in {workdir.rstrip("/"), os.path.realpath(workdir)} if path.count("/") > 1]
        self._is_on = bool(paths and re.fullmatch(rb"[\w./+@-]+", self._new))
        # A virtual environment keeps its path, and so its cached bytecode.
        staying = "".join(f"|/{re.escape(found.parent.name)}/" for found in Path(workdir).glob("*/pyvenv.cfg"))
        self._old = re.compile(os.fsencode(rf"(?<![\w./])(?:{'|'.join(map(re.escape, paths))})(?![\w.-]{staying})"))

    def copy(self, source: Path, target: Path) -> Path:
        shutil.copy2(source, target)
        if self._is_on and is_code(source):
            text, count = self._old.subn(self._new, target.read_bytes())
            if count:
                target.chmod(target.stat().st_mode | 0o200)
                target.write_bytes(text)
        return target
