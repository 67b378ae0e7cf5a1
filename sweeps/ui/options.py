"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_RESULTS = Path("results")

Name = Annotated[str, typer.Argument(help="The sweep's name, or its folder.")]
Results = Annotated[Path, typer.Option("--results", metavar="DIR", help="The folder that holds the sweeps.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
