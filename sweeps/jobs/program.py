"""Whether the command can start on this machine."""

import os
import re
import shutil
import sys
from pathlib import Path

from sweeps.core.errors import did_you_mean
from sweeps.definition.sweep import Sweep
from sweeps.jobs.placeholders import WANDB_WORDS, fill, placeholders_in

NO_PROGRAM = "<program>"  # a W&B file may leave it to the command line; such a file can still be planned
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|(ba|da|z)?sh|Rscript|julia|node|perl|ruby")
_PLAIN_SWITCH = re.compile(r"-[uBOEIeqx]+")


def check_program(sweep: Sweep) -> str | None:
    """Why the command cannot start, or None. A word that differs between trials gets the benefit of the doubt."""
    if sweep.wandb and NO_PROGRAM in sweep.command:
        return "the W&B file names no program; add one, as in program: train.py"
    workdir = Path(sweep.workdir)
    words = [_constant(word) for word in sweep.command]
    if len(words) > 1 and words[0] == WANDB_WORDS["env"] and not re.match(r"-|\w+=", words[1] or ""):
        words = words[1:]
    program, path = words[0], _constant(sweep.env["PATH"]) if "PATH" in sweep.env else os.environ.get("PATH")
    if program is None or (path is None and "PATH" in sweep.env):
        return None
    if problem := _missing_program(program, workdir, path or os.defpath):
        return problem
    script = next((word for word in words[1:] if not _PLAIN_SWITCH.fullmatch(word or "")), None)
    runs_a_script = _INTERPRETER.fullmatch(Path(program).name) and script and not script.startswith(("-", "+"))
    if script and runs_a_script and not os.path.exists(workdir / script):
        return _no_such_file(script, workdir)
    return None


def _constant(word: str) -> str | None:
    known = {**WANDB_WORDS, "sweep.python": sys.executable}
    return fill(word, known.__getitem__) if set(placeholders_in(word)) <= set(known) else None


def _missing_program(program: str, workdir: Path, path: str) -> str | None:
    if "/" in program:
        if not os.path.isfile(workdir / program):
            return _no_such_file(program, workdir)
        if not os.access(workdir / program, os.X_OK):
            return f"the program {program} is not executable; run chmod +x on it, or put its interpreter first"
        return None
    if shutil.which(program, path=os.pathsep.join(str(workdir / folder) for folder in path.split(os.pathsep))):
        return None
    if os.path.isfile(workdir / program):
        advice = f"write ./{program}, or put its interpreter first"
    elif program.startswith("python"):
        advice = "activate its environment, or write ${sweep.python} for the interpreter that runs sweep"
    elif " " in program:
        advice = "in a list, each word is an item of its own"
    else:
        advice = "install it, or give its path"
    return f"the program {program} is not on PATH; {advice}"


def _no_such_file(name: str, workdir: Path) -> str:
    folder = (workdir / name).parent
    try:
        hint = did_you_mean(Path(name).name, os.listdir(folder))
    except OSError:
        hint = ""
    return f"the program {name} does not exist in {workdir}, where the command runs (`workdir` changes that).{hint}"
