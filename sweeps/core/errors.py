"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable


class SpecError(ValueError):
    """Bad input. The message names the cause; the command line prints it and exits 2."""


class SweepError(RuntimeError):
    """The sweep cannot go on: its first trials failed, its disk is full or its cluster is gone. Exits 1."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known word is close."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
