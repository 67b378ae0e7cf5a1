"""How a worker talks to whoever gave it its job: over a socket on Ray, through files on Slurm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sweeps.core.events import Progress, Started, StopReason


@dataclass(frozen=True)
class Stop:
    number: int
    reason: StopReason


@dataclass(frozen=True)
class ExpectOutput:
    """Restart the stall timer with this limit."""

    seconds: float | None


@dataclass(frozen=True)
class Append:
    """More of a file in the trial's folder, from a node that cannot see that folder."""

    name: str
    data: bytes
    replace: bool = False  # `data` is the whole file


class Link(Protocol):
    @property
    def ended(self) -> bool:
        """The other side is gone for good, so the job is interrupted."""

    def send(self, message: Started | Progress | Append) -> None: ...

    def receive(self) -> Sequence[Stop | ExpectOutput]:
        """What has arrived. Does not wait."""

    def fileno(self) -> int:
        """A descriptor that turns readable when something arrives. With -1, it is asked four times a second."""
