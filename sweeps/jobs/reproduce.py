"""A winner as a variant for the user's config, and as a command."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from sweeps.configs import Variants, load_variants
from sweeps.configs.formats import dump_yaml
from sweeps.core.errors import SpecError
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.sweep import Sweep
from sweeps.jobs.build import config_values, locally, make_job
from sweeps.jobs.filling import Filling
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.param_usage import placeholders_used
from sweeps.jobs.placeholders import PER_TRIAL, placeholders_in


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

    @property
    def reuses_names(self) -> bool:
        """Whether a trial's command points the trainer at what that trial wrote."""
        return not placeholders_used(self._sweep).isdisjoint(PER_TRIAL)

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
        """A shell line. The results may have moved since the trial ran, and its paths move with them."""
        folder = self._folder / record.folder
        words = [word.replace(record.ran_in, str(folder)) if record.ran_in else word for word in record.command]
        env = [f"{name}={value}" for name, value in self._env(record, folder).items()]
        return f"cd {shlex.quote(self._sweep.workdir)} && {shlex.join(['env', *env, *words] if env else words)}"

    def _snippet(self, name: str, values: dict[str, Any]) -> str:
        if self._variants and self._sweep.base:
            with suppress(SpecError):  # the base no longer has a place for some key
                return self._variants.snippet(self._sweep.base, config_values(self._sweep, values), name)
        return dump_yaml({name: values})

    def _env(self, record: TrialRecord, folder: Path) -> dict[str, str]:
        if not (self._sweep.env or self._sweep.wandb):
            return {}
        # The command is known already, and filling it in again would need the user's configs.
        loaded = LoadedSweep(self._sweep.model_copy(update={"command": ()}), self._variants, [], None)
        try:
            job = make_job(loaded, record.number, record.params, record.seed, folder, record.variant, record.gpus > 0)
        except (SpecError, KeyError):
            self.notes.append(
                f"The command of trial {record.number} lacks the sweep's `env`, which cannot be filled in."
            )
            return {}
        return {name: locally(value) for name, value in job.env.items()}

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
            return Filling(self._sweep, filled, {}).parameters()
        except (SpecError, KeyError):
            return {key: value for key, value in filled.items() if key in record.params or "${" not in str(value)}

    def _load_variants(self) -> Variants | None:
        sweep = self._sweep
        if not sweep.variants or sweep.base is None:
            return None
        try:
            variants = load_variants(sweep.variants, Path(sweep.workdir))
            now = variants.settings(sweep.base)
        except (SpecError, OSError) as error:
            self.notes.append(f"Your configs cannot be read, so these are only the changes to {sweep.base}: {error}")
            return None
        keys = {*now, *sweep.base_settings} - sweep.space.parameters.keys()
        if changed := sorted(
            key for key in keys if repr(identity(now.get(key))) != repr(identity(sweep.base_settings.get(key)))
        ):
            self.notes.append(
                f"{sweep.base} has changed since the sweep ran ({', '.join(changed)}), so results may too."
            )
        return variants


def _variant_name(best: Winner, taken: set[str]) -> str:
    parts = (f"{key.rpartition('.')[2]}-{json.dumps(value, default=str)}" for key, value in best.group.items())
    name = stem = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(["best", *parts])).strip("-")[:80]
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    return name
