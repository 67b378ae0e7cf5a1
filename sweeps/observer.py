"""What the driver tells whoever shows its progress."""

from typing import TYPE_CHECKING

from sweeps.records import TrialRecord

if TYPE_CHECKING:
    from sweeps.driver import Driver


class Observer:
    """Hears what the driver does. This one says nothing."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def sweep_started(self, driver: "Driver") -> None: ...

    def trial_started(self, record: TrialRecord) -> None: ...

    def trial_finished(self, record: TrialRecord) -> None: ...

    def refresh(self) -> None: ...
