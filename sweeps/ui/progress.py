"""A running sweep on stderr: a line a trial, under which a terminal also gets a live table."""

import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.controller.status import Callback
from sweeps.core.trial import TrialRecord
from sweeps.ui import trial_text
from sweeps.ui.terminal import console, duration, printable, show

if TYPE_CHECKING:
    from sweeps.controller.loop import Controller

REDRAW_SECONDS = 0.25
# Long trials would leave a log file silent for hours.
HEARTBEAT_SECONDS = 300
ROWS_AROUND_THE_TABLE = 8
RECENT_TRIALS = 50


class ProgressDisplay(Callback):
    """Plain lines."""

    def __init__(self) -> None:
        self._driver: Controller
        self._outcomes: Counter[Any] = Counter()
        self._done = 0
        self._best: TrialRecord | None = None
        self._recent: deque[TrialRecord] = deque(maxlen=RECENT_TRIALS)
        self._printed_at = time.monotonic()

    def note(self, message: str) -> None:
        self._printed_at = time.monotonic()
        with suppress(OSError):  # a closed terminal or pipe is no reason to lose trials
            self._print(printable(message))

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def sweep_started(self, driver: "Controller") -> None:
        self._driver = driver
        for record in driver.writer.records:
            self._count(record)
        objective = driver.sweep.objective
        continuing = f", continuing after {self._done} trials" if self._done else ""
        self.note(
            f"{driver.sweep.name}: {objective.goal} {objective.metric}{continuing}. Results: {driver.writer.folder}"
        )

    def trial_started(self, record: TrialRecord) -> None:
        devices = f" on GPU {','.join(record.devices)}" if record.devices else ""
        self.note(f"trial {record.number} started{devices}: {trial_text.described(record)}")

    def trial_finished(self, record: TrialRecord) -> None:
        self._count(record)
        value = "" if record.value is None else f", {self._metric} {show(record.value)}"
        line = f"[{self._fraction()}] trial {record.number} {record.outcome} in {duration(record.seconds)}{value}"
        self.note("\n".join([f"{line}: {trial_text.described(record)}", *trial_text.failure(record)]))

    def refresh(self) -> None:
        if time.monotonic() - self._printed_at >= HEARTBEAT_SECONDS:
            self.note(f"{len(self._driver.running)} running, {self._summary()}")

    def close(self) -> None: ...

    def _print(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    @property
    def _metric(self) -> str:
        return self._driver.writer.series or self._driver.sweep.objective.metric

    def _count(self, record: TrialRecord) -> None:
        if record.kind == "imported":
            return
        self._outcomes[record.outcome] += 1
        if record.costs_budget:
            self._done += 1
            self._recent.append(record)
        sign = 1 if self._driver.sweep.objective.maximize else -1
        best = self._best.value if self._best else None
        if record.value is not None and (best is None or sign * record.value > sign * best):
            self._best = record

    def _fraction(self) -> str:
        planned = self._driver.search.planned()
        return f"{self._done}" if planned is None else f"{self._done}/{planned}"

    def _seconds_left(self) -> float | None:
        planned, running = self._driver.search.planned(), self._driver.running.values()
        unstarted = None if planned is None else max(0, planned - self._done - len(running))
        return trial_text.seconds_left(unstarted, running, self._recent, self._driver.limits.seconds_left)

    def _summary(self) -> str:
        left = self._seconds_left()
        parts = [f"{self._fraction()} trials", f"about {duration(left)} left" if left is not None else ""]
        parts.append(trial_text.counts(self._outcomes))
        if self._best is not None:
            parts.append(f"best {show(self._best.value)} (trial {self._best.number})")
        return "; ".join(filter(None, parts))


class LiveProgress(ProgressDisplay):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
        self._drawn_at = 0.0

    def sweep_started(self, driver: "Controller") -> None:
        super().sweep_started(driver)
        self._live.start()

    def trial_started(self, record: TrialRecord) -> None:
        """The table shows it."""

    def refresh(self) -> None:
        if time.monotonic() - self._drawn_at >= REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            with suppress(OSError):
                self._live.update(self._view(), refresh=True)

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _print(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)

    def _view(self) -> Group:
        running, room = self._driver.running, max(1, self._live.console.height - ROWS_AROUND_THE_TABLE)
        rows = trial_text.running_table(
            islice(running.values(), room), self._metric, self._driver.limits.typical_seconds()
        )
        footer = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=self._driver.search.planned(), completed=self._done, width=20)
        more = f"{len(running) - room} more running; " if len(running) > room else ""
        footer.add_row(bar, Text(("stopping; " if self._driver.stop else more) + self._summary()))
        return Group(Text(), rows, Text(), footer)


@contextmanager
def open_progress() -> Iterator[ProgressDisplay]:
    live = sys.stderr.isatty() and not console(stderr=True).is_dumb_terminal
    progress = LiveProgress() if live else ProgressDisplay()
    try:
        yield progress
    finally:
        progress.close()
