"""A trial's folder: the job as one node runs it, and the files rendered for it."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Container, Mapping
from pathlib import Path

from sweeps.core.job import LATE_VALUES, METRICS_FILE, OUTPUT_FILE, Job


def output_name(rank: int) -> str:
    return f"output.node{rank}.txt" if rank else OUTPUT_FILE


def texts_of(job: Job) -> tuple[str, ...]:
    """All that may hold a token."""
    commands = (*job.command, *(job.fresh_command or ()))
    return (*commands, *job.env.values(), *job.files.values(), *job.metric_files, job.checkpoint or "")


def mentions(job: Job, late_value: str) -> bool:
    return any(LATE_VALUES[late_value] in text for text in texts_of(job))


def apart_from_other_nodes(job: Job, rank: int) -> Job:
    """Rendered files that name the node's rank cannot be shared, so every node but the first has a copy."""
    if not rank or not any(LATE_VALUES["node_rank"] in text for text in job.files.values()):
        return job
    tops = {Path(name).parts[0] for name in job.files}
    job = replaced(job, {}, {f"{job.folder}/{top}": f"{job.folder}/node{rank}/{top}" for top in tops})
    return dataclasses.replace(job, files={f"node{rank}/{name}": text for name, text in job.files.items()})


def filled(job: Job, late: Mapping[str, str], moved: Mapping[str, str]) -> Job:
    """The job with its late values, and with the paths in `moved` replaced by this node's."""
    return replaced(job, {LATE_VALUES[name]: value for name, value in late.items()}, moved)


def replaced(job: Job, tokens: Mapping[str, str], moved: Mapping[str, str] | None = None) -> Job:
    """A token is replaced anywhere, and a path only where it is a whole path or the start of one."""
    replacements = {**tokens, **(moved or {})}
    if not replacements:
        return job
    choices = (
        old if old in tokens else rf"(?<![\w./-]){re.escape(old)}(?![\w.-])"
        for old in sorted(replacements, key=len, reverse=True)
    )
    pattern = re.compile("|".join(choices))

    def fill(text: str) -> str:
        return pattern.sub(lambda found: replacements[found[0]], text)

    return dataclasses.replace(
        job,
        command=tuple(map(fill, job.command)),
        fresh_command=job.fresh_command and tuple(map(fill, job.fresh_command)),
        checkpoint=job.checkpoint and fill(job.checkpoint),
        workdir=fill(job.workdir),
        folder=fill(job.folder),
        env={name: fill(value) for name, value in job.env.items()},
        files={name: fill(text) for name, text in job.files.items()},
        metric_files=tuple(map(fill, job.metric_files)),
    )


def write_files(folder: str, files: Mapping[str, str | bytes], private: Container[str] = ()) -> None:
    """Atomically, since another node of the trial may be reading the same file."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            mode = 0o777 if isinstance(text, str) and text.startswith("#!") else 0o666
            draft.touch(mode & 0o700 if name in private else mode)
            draft.write_bytes(text.encode(errors="surrogateescape") if isinstance(text, str) else text)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def drop_our_files(job: Job, rank: int) -> bool:
    """From a stand-in folder, once the controller has them all. Returns whether the trainer's own files remain."""
    for name in (output_name(rank), METRICS_FILE, *job.files):
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(job.folder, name))
    if any(files for _, _, files in os.walk(job.folder)):
        return True
    shutil.rmtree(job.folder, ignore_errors=True)
    return False
