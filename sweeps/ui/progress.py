"""A running sweep on stderr: a line a trial, under which a terminal also gets a live table."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.controller.status import Callback, Status
from sweeps.core.trial import TrialRecord
from sweeps.ui import trial_text
from sweeps.ui.terminal import console, duration, printable, show

# Long trials would leave a log file silent for hours.
HEARTBEAT_SECONDS = 300
ROWS_AROUND_THE_TABLE = 8


class ProgressDisplay(Callback):
    """Plain lines."""

    def __init__(self) -> None:
        self._metric = ""
        self._printed_at = time.monotonic()

    def note(self, message: str) -> None:
        self._printed_at = time.monotonic()
        with suppress(OSError):  # a closed terminal or pipe is no reason to lose trials
            self._print(printable(message))

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def sweep_started(self, status: Status) -> None:
        self._metric = status.metric

    def trial_started(self, record: TrialRecord) -> None:
        devices = f" on GPU {','.join(record.devices)}" if record.devices else ""
        verb = "goes on" if record.pauses else "started"
        self.note(f"trial {record.number} {verb}{devices}: {trial_text.described(record)}")

    def trial_finished(self, record: TrialRecord, done: int, planned: int | None) -> None:
        value = "" if record.value is None else f", {self._metric} {show(record.value)}"
        value += "".join(f", {name} {show(other)}" for name, other in record.values.items())
        count = trial_text.fraction(done, planned)
        line = f"[{count}] trial {record.number} {record.outcome} in {duration(record.seconds)}{value}"
        self.note("\n".join([f"{line}: {trial_text.described(record)}", *trial_text.failure(record)]))

    def refresh(self, status: Status) -> None:
        self._metric = status.metric
        if time.monotonic() - self._printed_at >= HEARTBEAT_SECONDS:
            self.note(_summary(status))

    def close(self) -> None: ...

    def _print(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


def _summary(status: Status) -> str:
    parts = [
        f"{trial_text.fraction(status.done, status.planned)} trials",
        "" if status.seconds_left is None else f"about {duration(status.seconds_left)} left",
        trial_text.counts(status.outcomes),
        f"{len(status.doubts)} doubts" if status.doubts else "",
    ]
    if 0 < len(status.best) <= 6:  # each group has its own, and the line has no room for many
        parts.append("best " + ", ".join(f"{show(value)} (trial {record.number})" for record, value in status.best))
    return "; ".join(filter(None, parts))


class LiveProgress(ProgressDisplay):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)

    def sweep_started(self, status: Status) -> None:
        super().sweep_started(status)
        self._live.start()

    def trial_started(self, record: TrialRecord) -> None:
        """The table shows it."""

    def refresh(self, status: Status) -> None:
        self._metric = status.metric
        room = max(1, self._live.console.height - ROWS_AROUND_THE_TABLE)
        more = f"{len(status.running) - room} more running; " if len(status.running) > room else ""
        footer = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=status.planned, completed=status.done, width=20)
        footer.add_row(bar, Text(("stopping; " if status.stopping else more) + _summary(status)))
        with suppress(OSError):
            self._live.update(Group(Text(), trial_text.running_table(status, room), Text(), footer), refresh=True)

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _print(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)


@contextmanager
def open_progress() -> Iterator[ProgressDisplay]:
    live = sys.stderr.isatty() and not console(stderr=True).is_dumb_terminal
    progress = LiveProgress() if live else ProgressDisplay()
    try:
        yield progress
    finally:
        progress.close()
