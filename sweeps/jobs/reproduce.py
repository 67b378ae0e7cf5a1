"""A winner as a variant for the user's config, and as a command."""

import itertools
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from sweeps.configs import Variants, load_variants
from sweeps.configs.formats import dump_yaml
from sweeps.core.errors import SpecError
from sweeps.core.job import Job
from sweeps.core.trial import TrialRecord
from sweeps.core.values import mapped, same_value
from sweeps.definition.sweep import Sweep
from sweeps.jobs.build import config_values, locally, make_job
from sweeps.jobs.filling import Filling
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.param_usage import placeholders_used, variables_used
from sweeps.jobs.placeholders import placeholders_in
from sweeps.jobs.spelling import shell_line

RERUNS = "reruns"
_MIRROR = "sweeps.execution.worker.outputs"


class Winner(Protocol):
    @property
    def group(self) -> dict[str, Any]: ...
    @property
    def record(self) -> TrialRecord: ...


class Reproducer:
    def __init__(self, sweep: Sweep, folder: Path) -> None:
        self._sweep = sweep
        self._folder = folder.absolute()
        self.notes: list[str] = []
        self._variants = self._load_variants()
        self._configs_are_gone = bool(sweep.variants) and self._variants is None

    @property
    def reuses_names(self) -> bool:
        """A trial's number stays as it was, since it may be a seed as well as a folder's name."""
        return "sweep.trial" in placeholders_used(self._sweep)

    def snippets(self, winners: Sequence[Winner]) -> list[str]:
        """In the shape of the user's configs where those can be read, else as plain YAML."""
        taken = set(self._variants.names if self._variants else ())
        snippets = []
        for best in winners:
            name = _variant_name(best, taken)
            taken.add(name)
            snippets.append(self._snippet(name, self._lasting_values(best.record)))
        return snippets

    def command(self, record: TrialRecord) -> str:
        """A shell line that runs the trial again under a new name, in a new folder with copies of its configs."""
        sweep, variables = self._sweep, variables_used(self._sweep)
        old, (new, variant) = self._folder / record.folder, self._unused_names(record)
        renamed = {was: now for was, now in ((record.ran_in, str(new)), (record.variant, variant)) if was}
        job = self._job(record, new, variant)
        files = [name.replace(variant, record.variant) for name in job.files] if job else []
        files += _configs_in(old, record) if self._configs_are_gone or not job else []
        copies = {old / name: new / _replaced(name, renamed) for name in files if (old / name).is_file()}

        steps = [shell_line(["cd", sweep.workdir])]
        if copies or sweep.outputs or "sweep.trial_dir" in placeholders_used(sweep):
            steps.append(
                shell_line(["mkdir", "-p", *dict.fromkeys(map(str, [new, *(to.parent for to in copies.values())]))])
            )
        edits = [word for was, now in renamed.items() for word in ("-e", _substitution(was, now))]
        for source, target in copies.items():
            held = _variables_in(source, variables)
            more = [word for name in held for word in ("-e", f"s|[$]{{envvar:{name}}}|${{envvar:{name}}}|g")]
            steps.append(f"{shell_line(['sed', *edits, *more, str(source)], held)} > {shell_line([str(target)])}")
        if sweep.outputs:
            steps.append(shell_line([sys.executable, "-m", _MIRROR, str(new), *sweep.outputs]))
            steps.append(shell_line(["cd", str(new / "workdir")]))
        env = [f"{name}={locally(value)}" for name, value in job.env.items()] if job else []
        words = [_replaced(word, renamed) for word in record.command]
        if job and job.fresh_command and len(words) == len(job.command):  # it was a retry that continued
            words = words[: len(job.fresh_command)]
        return " && ".join([*steps, shell_line(["env", *env, *words] if env else words, variables)])

    def _unused_names(self, record: TrialRecord) -> tuple[Path, str]:
        """A folder, and a variant: trainers name their own folder after it, and resume from what they find there."""
        folders = (self._folder / RERUNS / f"{record.number:04d}-{count}" for count in itertools.count(1))
        folder = next(folder for folder in folders if not os.path.lexists(folder))
        return folder, f"{record.variant}-again{folder.name.partition('-')[2]}"

    def _job(self, record: TrialRecord, folder: Path, variant: str) -> Job | None:
        """The trial's job in its new place, as it would continue: that tells which words `resume` adds."""
        # Without the user's configs the command cannot be filled in again, but `env` still can.
        sweep = self._sweep.model_copy(update={"command": ()}) if self._configs_are_gone else self._sweep
        loaded = LoadedSweep(sweep, self._variants, [], None)
        try:
            return make_job(loaded, record.number, record.params, record.seed, folder, variant, record.gpus > 0, True)
        except (SpecError, KeyError):
            if self._sweep.env or self._sweep.wandb:
                self.notes.append(
                    f"The command of trial {record.number} lacks the sweep's `env`, which cannot be filled in."
                )
            return None

    def _snippet(self, name: str, values: dict[str, Any]) -> str:
        base, in_config = self._sweep.base, config_values(self._sweep, values)
        if not (self._variants and base and in_config):
            return dump_yaml({name: values}) if values else f"# {name}: the command as it is\n"
        now = self._variants.settings(base)
        if all(key in now and same_value(now[key], value) for key, value in values.items()):
            return f"# {name}: {base} wins as it is, with\n{dump_yaml(values)}"
        if others := [key for key in values if key not in in_config and key in self._sweep.space.searched]:
            self.notes.append(f"The config has no place for {', '.join(others)}; see the command for {name}.")
        if any(key not in now or not same_value(now[key], value) for key, value in in_config.items()):
            with suppress(SpecError):  # the base no longer has a place for some key
                return self._variants.snippet(base, in_config, name)
        return dump_yaml({name: values})

    def _lasting_values(self, record: TrialRecord) -> dict[str, Any]:
        """Searched, computed and fixed values, without those that name the trial itself."""
        try:
            values = self._sweep.space.values(record.params) | record.earlier_values | record.params
        except SpecError:  # the space has been edited since
            return record.params
        filled = {}
        for key, value in values.items():
            if key in record.params or not any(name.startswith(("sweep.", "args")) for name in placeholders_in(value)):
                filled[key] = value
        try:
            given = Filling(self._sweep, filled, {}).parameters()
            return dict(mapped(lambda one: locally(one) if isinstance(one, str) else one, given))
        except (SpecError, KeyError):
            return {key: value for key, value in filled.items() if key in record.params or "${" not in str(value)}

    def _load_variants(self) -> Variants | None:
        sweep = self._sweep
        if not sweep.variants or sweep.base is None:
            return None
        try:
            variants = load_variants(sweep.variants, Path(sweep.workdir), sweep.command, sweep.plain_variants)
            now = variants.settings(sweep.base)
        except (SpecError, OSError) as error:
            self.notes.append(f"Your configs cannot be read, so these are only the changes to {sweep.base}: {error}")
            return None
        keys = {*now, *sweep.base_settings} - sweep.space.parameters.keys()
        if changed := sorted(key for key in keys if not same_value(now.get(key), sweep.base_settings.get(key))):
            self.notes.append(
                f"{sweep.base} has changed since the sweep ran ({', '.join(changed)}), so results may too."
            )
        return variants


def _replaced(text: str, renamed: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, renamed)), lambda found: renamed[found[0]], text) if renamed else text


def _substitution(old: str, new: str) -> str:
    """For sed."""
    pattern, replacement = re.sub(r"[\\|.*\[^$]", r"\\\g<0>", old), re.sub(r"[\\|&]", r"\\\g<0>", new)
    return f"s|{pattern}|{replacement}|g"


def _configs_in(folder: Path, record: TrialRecord) -> list[str]:
    """Where the user's configs are gone, the trial's are found by their name."""
    return [path.name for path in folder.glob(f"{record.variant}.*")] if record.variant else []


def _variables_in(path: Path, names: Sequence[str]) -> list[str]:
    return [name for name in names if f"${{envvar:{name}}}".encode() in path.read_bytes()]


def _variant_name(best: Winner, taken: set[str]) -> str:
    parts = (f"{key.rpartition('.')[2]}-{json.dumps(value, default=str)}" for key, value in best.group.items())
    name = stem = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(["best", *parts])).strip("-")[:80]
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    return name
