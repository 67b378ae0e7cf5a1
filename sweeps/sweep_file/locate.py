"""Which sweep file a name means."""

from pathlib import Path

from sweeps.core.errors import SpecError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the examples inside the package; a checkout has them beside it.
_WHEEL_EXAMPLES = _PACKAGE / "examples" / "search_spaces"
EXAMPLES = _WHEEL_EXAMPLES if _WHEEL_EXAMPLES.is_dir() else _PACKAGE.parent / "search_spaces"
LOCAL = Path("search_spaces")


def locate(file: str | Path) -> tuple[Path, str]:
    """The path, and words that say where it was found."""
    given = Path(file).expanduser()
    if given.exists() and not given.is_dir():
        return given, str(given)
    names = [] if given.name != str(file) else [given.name, f"{given.name}.yaml", f"{given.name}.yml"]
    for folder, kind in ((Path(), ""), (LOCAL, ""), (EXAMPLES, "the bundled example ")):
        for name in names:
            if (folder / name).is_file():
                return folder / name, f"{kind}{folder / name}"
    if given.is_dir():
        raise SpecError(f"{given} is a folder, not a sweep file.")
    known = [path.name for folder in (given.parent, LOCAL, EXAMPLES) for path in folder.glob("*.y*ml")]
    elsewhere = f" here, in {LOCAL}/ or among the bundled examples" if names else ""
    raise SpecError(f"There is no sweep file {str(file)!r}{elsewhere}.{did_you_mean(given.name, known)}")
