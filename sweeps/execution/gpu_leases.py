"""Shares one machine's GPUs between all the sweeps on it, whoever runs them.

Each trial that holds or wants GPUs has a file in one folder, which counts for as long as it is locked. The kernel
drops a lock with its last holder, so nothing has to be cleaned up after a crash.
"""

import contextlib
import fcntl
import json
import logging
import math
import os
import pwd
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from sweeps.execution import gpus
from sweeps.execution.gpus import Gpu

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "SWEEP_GPU_LEASES"
SHARE_VARIABLE = "SWEEP_SHARE_GPUS"
_FOLDER = "/tmp/sweep-gpu-leases"  # not under TMPDIR, which differs between users
_SILENT = 10  # seconds after which a waiting trial that has stopped asking, say a suspended one, is passed over
_SLACK = 1e-6


@dataclass(frozen=True)
class Claim:
    """A file's content. Other versions of sweep read it too."""

    sweep: str  # its results folder
    user: str
    gpus: float
    since: float
    held: list[str] = field(default_factory=list)  # keys of GPUs; none while it waits
    usable: list[str] = field(default_factory=list)  # those that it would take


def choose(asking: Claim, others: Sequence[Claim]) -> list[str]:
    """The GPUs that `asking` may take now, if any.

    Next in turn is the user who holds least, then that user's sweep which holds least, then whoever came first.
    One that does not fit yet keeps newer ones off the GPUs that it waits for, so that wide trials are not starved.
    """
    taken: dict[str, float] = defaultdict(float)
    has: dict[str, float] = defaultdict(float)  # by user, and by sweep

    def grant(claim: Claim, keys: Sequence[str]) -> None:
        for key in keys:
            taken[key] += min(claim.gpus, 1)
        has[claim.user] += claim.gpus
        has[claim.sweep] += claim.gpus

    for claim in others:
        if claim.held:
            grant(claim, claim.held)
    waiting = [asking, *(claim for claim in others if not claim.held)]
    awaited: dict[str, float] = {}  # since when
    while True:
        claim = min(waiting, key=lambda claim: (round(has[claim.user], 3), round(has[claim.sweep], 3), claim.since))
        waiting.remove(claim)
        count = math.ceil(claim.gpus)
        allowed = (key for key in claim.usable if claim.since < awaited.get(key, math.inf))
        free = [key for key in allowed if taken[key] + min(claim.gpus, 1) <= 1 + _SLACK]
        keys = sorted(free, key=lambda key: -taken[key])[:count] if len(free) >= count else []
        if claim is asking:
            return keys
        if keys:
            grant(claim, keys)
        elif len(claim.usable) >= count:
            for key in sorted(claim.usable, key=taken.__getitem__)[:count]:
                awaited[key] = min(claim.since, awaited.get(key, math.inf))


class Lease:
    """One trial's GPUs, or its place in the queue. It lasts while any copy of `descriptor` is open.

    Making one raises OSError if the folder cannot be used.
    """

    def __init__(self, sweep: str, amount: float, env: Mapping[str, str], folder: str | None = None) -> None:
        self.waiting_for = ""
        self._ignores_others = env.get(SHARE_VARIABLE, "").lower() not in ("", "0", "false", "no")
        self._claim = Claim(sweep, _user(), amount, time.time())
        self._name = f"{os.urandom(8).hex()}.json"
        self._folder = _open_folder(folder or env.get(FOLDER_VARIABLE) or _FOLDER)
        try:
            self.descriptor = self._create()
        except OSError:
            os.close(self._folder)
            raise

    def _create(self) -> int:
        """Under another name until it is locked, or a reader would take it for a dead one."""
        draft = f"{self._name}.new"
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, dir_fd=self._folder)
        os.fchmod(descriptor, 0o644)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.rename(draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        return descriptor

    def acquire(self, candidates: Sequence[Gpu]) -> list[Gpu] | None:
        """Does not wait: ask a few times a second. After None, `waiting_for` says what is in the way."""
        leased = {key for claim in self._others() for key in claim.held}
        filled = {} if self._ignores_others else {gpu: gpus.filled_by(gpu, gpu.key in leased) for gpu in candidates}
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.waiting_for = self.waiting_for or "another sweep is choosing its own"
            return None
        try:
            return self._take(candidates, filled)
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)

    def _take(self, candidates: Sequence[Gpu], filled: Mapping[Gpu, str | None]) -> list[Gpu] | None:
        others = [claim for claim in self._others() if claim.sweep == self._claim.sweep or not self._ignores_others]
        holders = {key: claim for claim in others for key in claim.held}
        asking = replace(self._claim, usable=[gpu.key for gpu in candidates if not filled.get(gpu)])
        held = choose(asking, others)
        text = json.dumps(asdict(replace(asking, held=held))).encode()
        os.pwrite(self.descriptor, text, 0)
        os.ftruncate(self.descriptor, len(text))
        if held:
            log.debug("leased %s", held)
            return [gpu for gpu in candidates if gpu.key in held]
        users: dict[str, list[str]] = {}
        for gpu in candidates:
            if who := filled.get(gpu) or self._describe(holders.get(gpu.key)):
                users.setdefault(who, []).append(gpu.name)
        reasons = (f"GPU {', '.join(names)} is used by {who}" for who, names in users.items())
        self.waiting_for = "; ".join(reasons) or "it is another sweep's turn"
        return None

    def _describe(self, claim: Claim | None) -> str | None:
        if claim and claim.sweep == self._claim.sweep:
            return "this sweep"
        return f"{claim.user}'s sweep {os.path.basename(claim.sweep)}" if claim else None

    def _others(self) -> Iterator[Claim]:
        for name in os.listdir(self._folder):
            if name == self._name or not name.endswith(".json"):
                continue
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # anyone can write here
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    claim = _parse(os.read(descriptor, 1 << 16))
                    if claim.held or time.time() - os.fstat(descriptor).st_mtime < _SILENT:
                        yield claim
                else:
                    os.unlink(name, dir_fd=self._folder)
                finally:
                    os.close(descriptor)

    def close(self) -> None:
        """The file goes too, unless a copy of the descriptor is still open."""
        os.close(self.descriptor)
        self._name = ""
        list(self._others())
        os.close(self._folder)


def _parse(text: bytes) -> Claim:
    raw = json.loads(text)
    held, usable = ([str(key) for key in raw[name]] for name in ("held", "usable"))
    if not 0 < raw["gpus"] < math.inf:
        raise ValueError("no amount")
    return Claim(str(raw["sweep"]), str(raw["user"]), raw["gpus"], float(raw["since"]), held, usable)


def _open_folder(path: str) -> int:
    with contextlib.suppress(FileExistsError):
        os.makedirs(path)
        os.chmod(path, 0o1777)
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # in a container
        return f"user {os.getuid()}"
