"""`sweep init`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from sweeps.core.errors import SpecError


def init(
    command: Annotated[list[str], typer.Argument(help="The command that trains once: in quotes, or after --.")],
    variants: Annotated[
        list[str] | None,
        typer.Option("--variants", metavar="PATH", help="Config file, folder or glob. Default: the command's config."),
    ] = None,
    base: Annotated[
        str | None, typer.Option("--base", metavar="NAME", help="The base variant. Default: the command's.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option("--log", metavar="FILE", help="An old log, to suggest the objective.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = Path(
        "sweep.yaml"
    ),
) -> None:
    """Write a commented sweep file from a command, its configs and an old log. It overwrites nothing.

    For example: sweep init --variants configs/ --log old.log -- python train.py --config configs/base.yaml
    """
    from sweeps.sweep_file.init import draft_sweep_file

    if os.path.lexists(output):
        raise SpecError(f"{output} exists already, and is left as it is; choose another name with --output")
    if output.suffix.lower() in (".json", ".toml"):
        raise SpecError(f"the file is YAML, for its comments; write --output {output.with_suffix('.yaml')}")
    text = draft_sweep_file(command, variants or (), base, log, output.parent)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
    except OSError as error:
        raise SpecError(f"cannot write {output}: {error.strerror}; choose another place with --output") from None
    print(text, end="")
    _warn_of_problems(output)
    print(f"Wrote {output}. Read it, then try: sweep run {shlex.quote(str(output))} --dry-run", file=sys.stderr)


def _warn_of_problems(path: Path) -> None:
    from sweeps.jobs.build import check_program
    from sweeps.sweep_file.load import load_spec
    from sweeps.ui.terminal import warn

    try:
        loaded = load_spec(path)
    except SpecError as error:
        warn(f"it needs an edit before it runs: {error}")
        return
    for warning in filter(None, [*loaded.warnings, check_program(loaded.sweep)]):
        warn(warning)
