"""One running trial's output and metric files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeps.events import Pattern
from sweeps.scraping.files.following import Follower
from sweeps.scraping.findings import Findings
from sweeps.scraping.observations import Observation
from sweeps.scraping.text.log import Log


class Reader:
    """Make it before the command starts: what `files` (paths, folders or globs) hold by then is ignored."""

    def __init__(self, files: Sequence[str | Path] = (), patterns: Sequence[Pattern] = ()) -> None:
        self._findings = Findings(patterns)
        self._console = Log(self._findings)
        self._follower = Follower([str(file) for file in files], self._findings)

    def feed(self, data: bytes, stream: int = 1) -> list[Observation]:
        """Lines are put together per stream; epochs and phases are shared between streams."""
        self._console.feed(data, stream)
        return self._findings.take()

    def poll(self) -> list[Observation]:
        """What the files have gained."""
        self._follower.poll()
        return self._findings.take()

    def close(self) -> list[Observation]:
        self._console.close()
        self._follower.close()
        self._findings.health.ended = True
        return self._findings.take()

    def match(self, metric: str) -> list[str]:
        """The series so far that a name or a printed label means. Several is ambiguous."""
        return self._findings.catalog.match(metric)

    @property
    def config(self) -> dict[str, Any]:
        return self._findings.config

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings

    @property
    def out_of_memory(self) -> str | None:
        return self._findings.health.out_of_memory

    @property
    def failure(self) -> str | None:
        """The line that best says why the run crashed, if it did."""
        return self._findings.health.failure

    @property
    def diverged(self) -> bool:
        return self._findings.health.diverged
