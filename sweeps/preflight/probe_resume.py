"""Finds out whether, and how, a trainer continues from its checkpoint."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from sweeps.preflight.check_runs import Run
from sweeps.preflight.check_verdicts import Check, about_resume
from sweeps.preflight.probe_runs import Lab, as_glob
from sweeps.sweep_file.init import Trainer

_CHECKPOINT = re.compile(r"(?i)\.(pth?|ckpt|pth\.tar|safetensors|pkl|npz|keras|h5)$|ckpt|checkpoint|state|last")
_NO_CHECKPOINT = re.compile(r"(?i)best|final|\.(log|txt|csv|ya?ml|tmp)$|tfevents|wandb")
_NUMBERED = re.compile(r"(?i)(checkpoint|ckpt|(global_)?step|epoch)[-_=]?(epoch|step)?\d+(\.\w+)?")
_RESUMES = re.compile(r"(?i)(auto_?)?resume(_from|_path|_training)?(_checkpoint|_ckpt)?|(.*\.)?ckpt_path|continue")
_MOST_TRIES = 3


def find_resume(
    trainer: Trainer, spec: dict[str, Any], files: Sequence[str], straight: Run, lab: Lab
) -> tuple[Any, Check | None]:
    """A value for `resume` that was seen to work, and what to say. `straight` is the same run without a pause."""
    why = ""
    for way in list(_ways(trainer, files))[:_MOST_TRIES]:
        if lab.left < 2 * straight.record.seconds:
            why = why or "no time was left to try it; give a longer --time"
            break
        lab.note(f"Pausing a run, and continuing it{'' if way is True else ' with ' + way['args']}")
        with lab.bench(spec | {"resume": way}) as bench:
            paused = bench.run(stop_at=min(max(2, len(straight.record.curve) // 2), 5))
            if paused.has_failed or paused.is_whole:
                why = "no run could be paused"
                break
            resumed = bench.run(stop_at=len(paused.record.curve) + 2, after=paused)
        if (verdict := about_resume(paused, resumed)).ok and _keeps_what_it_learnt(paused, resumed):
            return way, verdict
        why = "a paused run did not go on from where it was"
    return None, Check("resume", None, f"Left out: {why}.") if why else None


def _keeps_what_it_learnt(paused: Run, resumed: Run) -> bool:
    """A trainer may take up its count of epochs, and not its weights."""
    before = [point.value for point in paused.record.curve]
    after = [point.value for point in resumed.record.curve[len(before) :]]
    return bool(after) and abs(after[0] - before[-1]) <= abs(after[0] - before[0])


def checkpoint_glob(files: Sequence[str]) -> str | None:
    """Of the files that a run left, oldest first. The newest may be the finished model, which a paused run lacks."""
    paths = list(map(PurePosixPath, reversed(files)))
    saved = [path for path in paths if _CHECKPOINT.search(str(path)) and not _NO_CHECKPOINT.search(path.name)]
    numbered = [one for path in saved for one in (*path.parents, path) if _NUMBERED.fullmatch(one.name)]
    named = [path for path in saved if re.search(r"(?i)last|latest", path.name)]
    likely = [path for path in saved if re.search(r"(?i)ckpt|checkpoint", path.name)]
    return next((as_glob(str(path)) for path in (*named, *numbered, *likely, *saved)), None)


def _ways(trainer: Trainer, files: Sequence[str]) -> Iterator[Any]:
    if not (pattern := checkpoint_glob(files)):
        return
    for setting in trainer.settings():
        value = "resume" if setting.key == "init_from" else "${sweep.checkpoint}"
        if setting.words and not setting.is_guess and (_RESUMES.fullmatch(setting.key) or setting.key == "init_from"):
            value = "True" if isinstance(setting.value, bool) else value
            yield {"checkpoint": pattern, "args": " ".join(setting.words) + value}
    for key, option in trainer.options.items():
        if _RESUMES.fullmatch(key) and not option.takes_value and not trainer.source.drops_arguments:
            yield {"checkpoint": pattern, "args": shlex.quote(option.names[0])}
    if re.search(r"exists\(|is_?file\(|glob\(|last_checkpoint", trainer.source.text) and "load" in trainer.source.text:
        yield True
