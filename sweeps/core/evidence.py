"""What a trial was seen to do, beyond its metrics. Doubts are drawn from it."""

from dataclasses import dataclass, field, replace
from typing import Any

COMMIT = "git commit"  # keys of Evidence.code that are no files
IMPORTS = "files that it uses"
AS_LOADED = "as loaded"  # after a hash: trials get a copy of that config, so an edit does not reach them
_MOST_JOINS = 6


@dataclass(frozen=True)
class Evidence:
    """Stored with the trial, by field name. Every field is plain JSON and has a default."""

    settings: dict[str, Any] = field(default_factory=dict)  # what the trainer reported of the sweep's parameters
    code: dict[str, str] = field(default_factory=dict)  # the git commit, and a hash of each file that the command names

    written: dict[str, float] = field(default_factory=dict)  # files outside its folder that changed, and when last
    named: list[str] = field(default_factory=list)  # those of them that its command, script or output names
    ran: list[float] = field(default_factory=list)  # from when to when, by the same clock
    files: int | None = None  # how many the trainer left in its folder, counting no further than a few

    unit: str = ""  # "epoch" or "step": what the next three count, over all of its series
    first: float | None = None
    stride: float | None = None  # from the first to the second
    reached: float | None = None
    announced: list[Any] = field(default_factory=list)  # by its own account it did [2, 10, "epoch"]
    stopped_early: bool = False  # its last lines speak of early stopping
    broke_off: str = ""  # the last line, if any, that speaks of an error, a signal or a time limit
    # For held-out metrics besides the objective: the values since its best, and the most before a new best came.
    waits: dict[str, list[int]] = field(default_factory=dict)
    rates: list[float] = field(default_factory=list)  # the lowest and highest learning rate that it printed as it went
    resumed: str = ""  # the line in which it said that it took up a checkpoint
    # For each later stretch: how many of the objective's values stayed, the first and last of them, and the next.
    joins: list[list[float]] = field(default_factory=list)
    folds: int = 0
    moving: str = ""  # a metric other than the objective whose value changed
    namesake: str = ""  # such a metric with a name like the objective's
    scored_first: bool = False  # the objective's last value came before nearly all of the namesake's, or of `moving`

    def followed_by(self, later: "Evidence") -> "Evidence":
        """With what was seen later of the same trial. How it began is the first stretch's to say."""
        new = {name: value for name, value in vars(later).items() if value != getattr(_NOTHING, name)}
        if self.files is not None:
            for name in ("first", "resumed", "scored_first"):
                new.pop(name, None)
            new |= {"stride": self.stride or later.stride, "broke_off": later.broke_off}
        if rates := [*self.rates, *later.rates]:
            new["rates"] = [min(rates), max(rates)]
        new["joins"] = [*self.joins, *later.joins][-_MOST_JOINS:]
        new["written"] = self.written | later.written
        new["ran"] = [self.ran[0], later.ran[1]] if self.ran and later.ran else self.ran or later.ran
        new["code"] = self.code | {
            name: digest if self.code.get(name, digest) == digest else f"{self.code[name].split(' > ')[0]} > {digest}"
            for name, digest in later.code.items()
        }
        return replace(self, **new)


_NOTHING = Evidence()
