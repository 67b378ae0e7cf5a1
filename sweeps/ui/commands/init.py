"""`sweep init`."""

import contextlib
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
    probe: Annotated[
        bool, typer.Option("--probe", help="Learn from the trainer: run it briefly, in a copy of this folder.")
    ] = False,
    time: Annotated[str, typer.Option("--time", metavar="TIME", help="For all the runs of --probe together.")] = "5m",
    yes: Annotated[bool, typer.Option("--yes", help="Probe even where your files cannot be protected.")] = False,
) -> None:
    """Write a commented sweep file for a command that trains once. It overwrites nothing.

    For example: sweep init --probe -- python train.py --config configs/base.yaml
    """
    from sweeps.sweep_file.init import Trainer, draft
    from sweeps.sweep_file.units import parse_duration
    from sweeps.ui.commands.check import confirm, print_checks
    from sweeps.ui.terminal import warn

    if os.path.lexists(output):
        raise SpecError(f"{output} exists already, and is left as it is; choose another name with --output")
    if output.suffix.lower() in (".json", ".toml"):
        raise SpecError(f"the file is YAML, for its comments; write --output {output.with_suffix('.yaml')}")
    trainer = Trainer(command, variants or (), base, log)
    if probe:
        from sweeps.preflight.probe import probe_trainer

        plan, report = probe_trainer(trainer, parse_duration(time), lambda risk: confirm(risk, yes), _say)
    else:
        plan, report = draft(trainer), None
    text = plan.text(output.parent)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
    except OSError as error:
        raise SpecError(f"cannot write {output}: {error.strerror}; choose another place with --output") from None
    print(text, end="")
    sys.stdout.flush()
    with contextlib.redirect_stdout(sys.stderr):
        for note in ["", *trainer.notes]:
            _say(note)
        if report:
            print_checks(report)
    for need in plan.needs:
        warn(need)
    if all(one.setting.way for one in plan.varied):
        _warn_of_problems(output)
    path, holds = shlex.quote(str(output)), bool(report and report.ok)
    step = f"Next: sweep run {path}" if holds and not plan.needs else f"Read it, then try: sweep check {path}"
    _say(f"Wrote {output}. {step}")
    if probe and not holds:
        raise typer.Exit(1)


def _say(text: str) -> None:
    from sweeps.ui.terminal import printable

    print(printable(text), file=sys.stderr)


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
