"""What lies where in a sweep's folder, and `sweep.yaml`."""

import os
import time
from pathlib import Path

import pydantic
import yaml

from sweeps import __version__
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.sweep import Sweep

FORMAT_VERSION = 2

DEFINITION = "sweep.yaml"
JOURNAL = "study.log"
ARTIFACTS = "artifacts"
BACKUPS = "backups"
REQUESTS = "requests"
CHECKS = "checks"
STATUS = "status.json"


def list_sweeps(results: Path) -> list[Path]:
    return sorted(path.parent for path in results.glob(f"*/{DEFINITION}"))


def find_sweep(name: str | Path, results: Path) -> Path:
    """The folder of a sweep, given its name, its folder, or the name of the file that it was run from."""
    given = Path(name)
    candidates = [results / given, given]
    if given.suffix in (".yaml", ".yml"):
        candidates.append(results / given.stem)
    for folder in candidates:
        if (folder / DEFINITION).is_file() and (folder / JOURNAL).is_file():
            return folder.absolute()
    names = [folder.name for folder in list_sweeps(results)]
    hint = did_you_mean(str(name), names) or (f" It holds: {', '.join(names)}." if names else " See --results.")
    raise SpecError(f"There is no sweep called {str(name)!r} in {results}.{hint}")


def read_definition(folder: Path) -> Sweep:
    path = folder / DEFINITION
    try:
        stored = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError) as error:
        raise SpecError(f"{path} cannot be read: {error}") from None
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise SpecError(f"{path} has no format_version, so `sweep run` did not write it.")
    if version > FORMAT_VERSION:
        raise SpecError(
            f"{path} has format version {version}, which is newer than sweep {__version__} reads "
            f"(version {FORMAT_VERSION}). Upgrade sweep to open it."
        )
    if version == 1:
        stored["plain_variants"] = bool(stored.get("variants"))
    try:
        return Sweep.model_validate({key: value for key, value in stored.items() if key != "format_version"})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise SpecError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def write_definition(folder: Path, sweep: Sweep) -> None:
    stored = {"format_version": FORMAT_VERSION, **sweep.model_dump(mode="json")}
    text = yaml.safe_dump(stored, sort_keys=False, allow_unicode=True)
    replace_text(
        folder / DEFINITION, f"# Written by `sweep run`. To change the sweep, edit your own sweep file.\n{text}"
    )


def replace_text(path: Path, text: str, durable: bool = True) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f"{path.name}.new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        if durable:
            os.fsync(file.fileno())
    draft.replace(path)


def new_backup_folder(folder: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    backup, copy = folder / BACKUPS / stamp, 1
    while backup.exists():
        copy += 1
        backup = backup.with_name(f"{stamp}-{copy}")
    backup.mkdir(parents=True)
    return backup
