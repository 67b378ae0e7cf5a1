"""What a run is asked to do: its sweep, and its options."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.controller.status import Callback
from sweeps.core.errors import SpecError
from sweeps.jobs.loaded import LoadedSweep
from sweeps.sweep_file.load import load_spec
from sweeps.sweep_file.locate import locate
from sweeps.sweep_file.schema import Spec

if TYPE_CHECKING:
    pass

Source = str | Path | Mapping[str, Any] | Spec
Factory = Callable[[], Any]


@dataclass(frozen=True)
class Options:
    results: Path = Path("results")
    parallel: int | None = None
    address: str | None = None
    stop_after: str | float | None = None
    accept_changes: bool = False
    sampler: Factory | None = None
    pruner: Factory | None = None
    retry_failed: bool = False
    verbose: bool = False
    trials: int | None = None  # as it was given to `prepare`

    def __post_init__(self) -> None:
        check_count("parallel", self.parallel)
        _check_type("address", self.address, str, "text")
        _check_type("stop_after", self.stop_after, str | Real, "seconds, or a duration such as '8h'")
        if isinstance(self.stop_after, int | float) and not self.stop_after > 0:
            raise SpecError(f"stop_after must be positive, not {self.stop_after}.")
        for name, factory in (("sampler", self.sampler), ("pruner", self.pruner)):
            if factory is not None and not callable(factory):
                raise SpecError(f"Each group gets its own {name}, so pass a function that makes one, not {factory!r}.")


def _check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, kind)):
        raise SpecError(f"{name} must be {wanted}, not {value!r}.")


def check_count(name: str, value: int | None) -> None:
    _check_type(name, value, Integral, "a whole number")
    if value is not None and value < 1:
        raise SpecError(f"{name} must be at least 1, not {value}.")


def prepare(
    source: Source, name: str | None, trials: int | None, progress: Callback, results: Path | None = None
) -> LoadedSweep:
    check_count("trials", trials)
    _check_type("name", name, str, "text")
    if isinstance(source, str | Path):
        source, where = locate(source)
        progress.note(f"Sweep file: {where}")
    source = dict(source) if isinstance(source, Mapping) else source
    loaded = load_spec(source, name=name, trials=trials)
    # A sweep goes on with the configs that it began with, although today's reader may see more in them.
    if results and loaded.sweep.variants and _has_plain_variants(results / loaded.sweep.name):
        with suppress(SpecError):  # it has been edited to variants of a newer kind
            loaded = load_spec(source, name=name, trials=trials, plain_variants=True)
    for warning in loaded.warnings:
        progress.warn(warning)
    return loaded


def _has_plain_variants(folder: Path) -> bool:
    from sweeps.store.folder import DEFINITION, JOURNAL, read_definition

    return (folder / JOURNAL).exists() and (folder / DEFINITION).exists() and read_definition(folder).plain_variants
