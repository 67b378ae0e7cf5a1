"""What the controller needs of a place where jobs run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sweeps.core.events import Event, StopReason
from sweeps.core.job import Job, Resources


class Backend(ABC):
    @property
    @abstractmethod
    def has_gpus(self) -> bool: ...

    @abstractmethod
    def expect(self, needs: list[Resources]) -> None:
        """Announce the shapes of job to come. Raises SpecError for one that can never be met."""

    @abstractmethod
    def has_room(self) -> bool:
        """Whether a slot is free for another job."""

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Run the job when it fits. Exactly one Finished follows, whatever happens; then the number may come again."""

    @abstractmethod
    def stop(self, number: int, reason: StopReason) -> None:
        """Ask for a job to end. Returns at once."""

    @abstractmethod
    def events(self, timeout: float) -> list[Event]:
        """Wait at most `timeout` seconds for events. Each job's come in order."""

    @abstractmethod
    def set_parallel(self, parallel: int | None) -> None:
        """Run at most this many jobs at once from now on."""

    def submit_at(self, job: Job, node: str) -> None:
        """On that node, if the back end can see to it."""
        self.submit(job)

    def recover(self, jobs: Sequence[Job]) -> list[int]:
        """Of the jobs that an earlier controller left, those that outlived it. Their events come from the start."""
        return []

    def exclude(self, node: str, device: str | None = None) -> bool:
        """Start nothing more on a GPU, or a whole node, named as in Started. False if it is the last one."""
        return False
