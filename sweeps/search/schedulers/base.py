"""What the controller asks of a search."""

from typing import Literal, Protocol

from sweeps.core.trial import Proposal, TrialRecord

Decision = Literal["continue", "pause", "stop"]


class Scheduler(Protocol):
    """Built from the stored trials, running and paused ones included, and built again after a live edit."""

    notes: list[str]  # warnings for the user, when the sweep starts

    @property
    def ending(self) -> str:
        """Why the search has ended, if not for want of budget or settings."""

    def outlook(self) -> str | None:
        """One sentence on whether more trials are likely to pay, or None while it is too early to say."""

    @property
    def seed(self) -> int:
        """The seed of a setting's first run."""

    def propose(self, affordable: int | None = None) -> Proposal | None:
        """A new trial, or a paused one to take up. `affordable` is how many whole trials a time budget still allows."""

    def on_start(self, record: TrialRecord) -> None:
        """A trial starts, or a paused one goes on."""

    def on_report(self, record: TrialRecord) -> Decision:
        """A running trial's curve has changed."""

    def on_end(self, record: TrialRecord) -> None:
        """A trial has ended or paused."""

    def may_resume(self, record: TrialRecord) -> bool:
        """Whether a paused trial may still be proposed. If not, it ends as pruned, and its checkpoint may go."""

    def planned(self) -> int | None:
        """How many trials the whole sweep is expected to cost."""
