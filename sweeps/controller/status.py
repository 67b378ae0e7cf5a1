"""What the driver tells whoever shows its progress."""

from typing import TYPE_CHECKING

from sweeps.core.trial import TrialRecord

if TYPE_CHECKING:
    from sweeps.controller.loop import Controller


class Callback:
    """Hears what the driver does. This one says nothing."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def sweep_started(self, driver: "Controller") -> None: ...

    def trial_started(self, record: TrialRecord) -> None: ...

    def trial_finished(self, record: TrialRecord) -> None: ...

    def refresh(self) -> None: ...
