"""The keys that say how trials run: `resume`, `outputs`, `notify` and `slurm`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.definition.sweep import Resume
from sweeps.definition.validation import at
from sweeps.jobs.placeholders import VARIABLE, placeholders_in, split_command, split_words
from sweeps.sweep_file.schema import Spec
from sweeps.sweep_file.units import parse_duration

_NOT_ONE_JOB = ("array", "wrap", "wait", "test-only", "help", "usage", "version")


def resume_of(spec: Spec) -> Resume | None:
    if isinstance(spec.resume, bool):
        return Resume() if spec.resume else None
    with at("resume", "args"):
        args = split_words(spec.resume.args or [])
    return Resume(args=args, checkpoint=spec.resume.checkpoint, grace=parse_duration(spec.resume.grace))


def outputs_of(spec: Spec, workdir: Path, command: Sequence[str]) -> tuple[str, ...]:
    """Relative and normalised, without those that lie inside another."""
    paths = []
    for index, written in enumerate(spec.outputs):
        path = Path(os.path.relpath(workdir / os.path.expanduser(written), workdir))
        with at("outputs", index):
            if re.search(r"[*?]|\$\{", written):
                raise SpecError(f"{written} must be a plain path, with no * or placeholder; name the folder above it")
            if path.parts[:1] in ((), ("..",)):
                raise SpecError(f"{written!r} must be a file or folder inside {workdir}, where the command runs")
            scripts = (word for word in command if word.endswith((".py", ".sh")) and Path(word).is_relative_to(path))
            if script := next(scripts, None):
                raise SpecError(f"each trial starts with an empty {written}, so it would lack {script}")
        paths.append(path)
    return tuple(str(path) for path in dict.fromkeys(paths) if set(paths).isdisjoint(path.parents))


def notify_of(spec: Spec) -> tuple[str, ...]:
    with at("notify"):
        words = split_command(spec.notify) if spec.notify else ()
        for name in placeholders_in(words):
            if not (VARIABLE.fullmatch(name) or name == "sweep.python"):
                raise SpecError(f"it belongs to no trial, so it has no ${{{name}}}; the sweep's status is on its stdin")
    return words


def slurm_of(spec: Spec) -> dict[str, str | bool] | None:
    if spec.slurm is None:
        return None
    options: dict[str, str | bool] = {}
    for written, value in spec.slurm.items():
        name = written.removeprefix("--").replace("_", "-")
        with at("slurm", written):
            if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
                raise SpecError("must be an sbatch option's long name, such as partition, time or account")
            if name in _NOT_ONE_JOB:
                raise SpecError("cannot be used, since each trial is submitted as one plain job")
            if name in options:
                raise SpecError(f"--{name} is given twice; remove one")
            if not str(value).isprintable() or value == "":
                raise SpecError(f"must be one line of text, or true for an option without a value, not {value!r}")
        if value is not False:
            options[name] = value
    return options
