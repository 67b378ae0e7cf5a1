"""Signs that a run went wrong: out of memory, a crash, a loss that stays NaN."""

import math
import re

from sweeps.metrics.catalog import SeriesEntry
from sweeps.metrics.vocabulary import HELD_OUT, is_loss, word_set, words

# How many NaN or infinite losses in a row are divergence. Mixed precision overflows for a few steps and recovers.
DIVERGED_EPOCHS = 3
DIVERGED_STEPS = 10
DIVERGED_AT_THE_END = 2
RECOVERED_LINES = 3  # metric lines after running out of memory; fewer may only have been buffered

_OUT_OF_MEMORY = re.compile(
    r"(?i:\bout of (?:host |device |gpu )?memory|\boom[-_ ]kill|cannot allocate memory|can't allocate memory"
    r"|exceeded (?:job |step )?memory limit)|OutOfMemory|\bMemoryError|ArrayMemoryError|ResourceExhausted"
    r"|RESOURCE_EXHAUSTED|Resource exhausted|OOM when allocating|OUT_OF_MEMORY|_STATUS_ALLOC_FAILED|bad_alloc"
    r"|cudaErrorMemoryAllocation|TERM_MEMLIMIT"
)
_HEDGED = re.compile(r"(?i)\b(?:if|avoid|prevent|case of|may|might|could)\b[^:.]*$|^\s*(?:except|raise|#)|\wWarning:")
_GAVE_UP = re.compile(
    r"(?i)loss (?:is|became) (?:nan|-?inf).{0,30}(?:stopping|abort|exit|terminat|at iteration)"
    r"|invalid loss, terminating|NanLossDuringTraining|diverged with loss"
)
_EXCEPTION = re.compile(
    r"^(?:\S{0,30}[:\]] ?)?(?:\s*[│|] +|\s?)"
    r"(?:[\w.]+\.)?(?:\w*(?:[a-zA-Z]Error|Exception)|Exception|KeyboardInterrupt)(?::\s|:?$)"
)
_WRAPPER = re.compile(r"ChildFailedError|CalledProcessError|ProcessExitedException|ProcessRaisedException")
_FATAL = re.compile(
    r"Segmentation fault|core dumped|Bus error|Illegal instruction|Fatal Python error|terminate called|^Killed\s*$"
    r"|\d Killed\b|^Aborted\b|exited on signal|(?:killed|terminated) (?:by|with) signal|Check fail(?:ed|ure)"
    r"|(?:exit|exited with)(?: exit)? (?:code|status):? -?[1-9]|(?:srun|slurmstepd): error|CANCELLED AT"
    r"|command not found|can't open file|^\S+: error: |^panic: |' panicked at |^Execution halted|CUDA error"
    r"|exits with return code = -?[1-9]"
    r"|^\s*[│┃|] +(?i:error\b|unrecogni[sz]ed|no such |invalid |missing |required (?:option|arg)|unknown (?:option|arg)"
    r"|got unexpected)(?![^|]*\d[^|]*\|)(?!.*[│┃|].*[│┃|])"
)
_COMPLAINT = re.compile(r"\b(?:ERROR|FATAL|CRITICAL)\b|^\s*(?i:error|fatal):")
_TRACEBACK = "Traceback (most recent call last)"
_IGNORED = re.compile(r"Exception ignored|--- Logging error ---|Error in atexit")
_SUCCESS = re.compile(
    r"(?i)exit code 0\b|\btraining (?:is |has )?(?:complete|finished|done)|finished training|^\W*all done|job success"
)


# Each of those signs holds one of these, which are much faster to look for.
_CLUES = word_set(
    "memory oom exhausted alloc memlimit nan diverged invalid error exception interrupt traceback fault dumped "
    "illegal terminat killed abort signal fail exit cancelled panic halted fatal critical training success │ ┃"
) | {"loss is", "loss became", "not found", "can't open", "all done"}


def may_have_sign(lower_case_line: str) -> bool:
    return any(map(lower_case_line.__contains__, _CLUES))


def sign_in(line: str) -> str | None:
    """What the line says of the run's health, if anything."""
    if (found := _OUT_OF_MEMORY.search(line)) and not (
        _HEDGED.search(line, 0, found.start()) or "not a failure" in line
    ):
        return "oom"
    if _GAVE_UP.search(line):
        return "diverged"
    if _IGNORED.search(line):
        return "ignored"
    if _TRACEBACK in line:
        return "traceback"
    if _EXCEPTION.search(line):
        return "fatal" if _WRAPPER.search(line) else "exception"
    if _FATAL.search(line):
        return "fatal"
    if _COMPLAINT.search(line):
        return "complaint"
    return "success" if _SUCCESS.search(line) else None


class Loss:
    """How long one loss has been NaN or infinite."""

    def __init__(self, entry: SeriesEntry, patience: int) -> None:
        self.patience = patience
        self.streak = 0
        is_whole = set(words(entry.label)) <= {"loss", "avg", "average", "mean", "total"}
        self.rank = (entry.phase in HELD_OUT, not is_whole)

    def see(self, value: float) -> None:
        self.streak = 0 if math.isfinite(value) else self.streak + 1


class Health:
    _TELLING = {"traceback": 1, "complaint": 1, "fatal": 2, "exception": 3, "oom": 4, "diverged": 4}

    def __init__(self) -> None:
        self.metric_lines = 0
        self.errors = 0  # lines that told of one
        self.ended = False
        self.failure: str | None = None
        self._failure_sign = ("complaint", -1)  # and the count of metric lines before it
        self._oom: tuple[str, int] | None = None
        self._trouble: tuple[str, int] | None = None  # the outcome if no metric follows
        self._ignoring = False
        self._losses: dict[str, Loss] = {}

    def loss(self, entry: SeriesEntry, per_step: bool) -> Loss | None:
        """The watch on this series, if it is a loss."""
        if known := self._losses.get(entry.name):
            return known
        if entry.is_record or not is_loss(entry.label):
            return None
        self._losses[entry.name] = Loss(entry, DIVERGED_STEPS if per_step else DIVERGED_EPOCHS)
        return self._losses[entry.name]

    def see(self, sign: str, line: str) -> None:
        now = self.metric_lines
        if sign == "success":
            self._trouble = None
        elif sign == "ignored" or self._ignoring:
            self._ignoring = sign in ("ignored", "traceback")
        else:
            self.errors += sign != "complaint"
            last_sign, then = self._failure_sign
            if then != now or self._TELLING[sign] >= self._TELLING[last_sign] + (sign in ("oom", "fatal")):
                self.failure, self._failure_sign = line.strip(" \t\r\x0b│┃|")[:500], (sign, now)
            if sign == "oom":
                self._oom = (self.failure or line, now)
            elif sign == "exception" and self._oom and self._oom[1] != now:
                self._oom = None
            if sign != "complaint" and self._trouble not in (("oom", now), ("diverged", now)):
                self._trouble = (sign if sign in ("oom", "diverged") else "crashed", now)

    @property
    def out_of_memory(self) -> str | None:
        return self._oom[0] if self._oom and self.metric_lines - self._oom[1] < RECOVERED_LINES else None

    @property
    def diverged(self) -> bool:
        """The whole training loss decides; its parts and held-out losses only where there is none."""
        if self.ended and self._trouble == ("diverged", self.metric_lines):
            return True  # the trainer gave up, and said why
        losses = self._losses.values()
        if not any(loss.streak for loss in losses):
            return False
        rank = min(loss.rank for loss in losses)
        return any(
            loss.streak >= (DIVERGED_AT_THE_END if self.ended else loss.patience)
            for loss in losses
            if loss.rank == rank
        )

    @property
    def outcome(self) -> str:
        """For a log, which has no exit status: trouble counts unless training went on after it."""
        if self.diverged:
            return "diverged"
        return self._trouble[0] if self._trouble and self._trouble[1] == self.metric_lines else "ok"
