"""Bytes in any chunks -> the same clean lines."""

import codecs
import locale
import re
import unicodedata
from collections.abc import Callable

MAX_LINE_LENGTH = 100_000
BAD_BYTE = "\ufffd"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_ANY_MESS = 100.0

# A line that ends in one of these was drawn to be replaced.
REDRAWN = "\r"
NESTED = "\x0b"  # the cursor went back up: a bar under another bar

_CURSOR_UP = re.compile(r"\x1b\[\d*[AF]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|\([AB0])|#033\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f\ufeff]")
_BACKSPACES = re.compile(r"(\x08+)")
_ENDED = re.compile(r"([^\r\n]*)(\r*\n|\r+)")
_PLAIN_BYTES = bytes([9, 10, *range(32, 127)])


def encoding_of(data: bytes) -> str:
    """For a whole file. With more candidates than these, short logs are guessed wrong."""
    from charset_normalizer import from_bytes

    # Bars and colours look like a mess to the library: they must neither rule out UTF-8 nor rank it lower.
    fits = from_bytes(data, cp_isolation=_ENCODINGS, threshold=_ANY_MESS, preemptive_behaviour=False)
    return next((fit.encoding for fit in sorted(fits, key=lambda fit: fit.encoding != "utf_8")), "utf_8")


class LineSplitter:
    """One stream. A byte that the encoding does not allow becomes BAD_BYTE, so it cannot join two numbers."""

    def __init__(self, warn: Callable[[str], None], encoding: str | None) -> None:
        self._warn = warn
        self._decoder = codecs.getincrementaldecoder(encoding or locale.getpreferredencoding(False))("replace")
        self._pending: list[str] = []
        self._pending_size = 0
        self._after_return = False

    def feed(self, data: bytes, final: bool = False) -> list[str]:
        try:
            text = self._decoder.decode(data, final).replace("\0", "")
        except UnicodeError as error:  # UTF-16 without its byte order mark
            self._warn(f"cannot decode the text: {error}. Check `encoding`")
            return []
        # Within a block this short, only the line that began before it can be too long.
        blocks = (text[start : start + MAX_LINE_LENGTH] for start in range(0, len(text), MAX_LINE_LENGTH))
        return [line for block in blocks for line in self._split(block)]

    def close(self) -> list[str]:
        lines = self.feed(b"", final=True)
        return lines + self._split("\n") if self._pending_size else lines

    def _split(self, block: str) -> list[str]:
        if self._after_return:
            block = "\r" + block
        # A carriage return may yet turn out to be half of CRLF.
        body = block.rstrip("\r")
        self._after_return = len(body) < len(block)
        end = max(body.rfind("\n"), body.rfind("\r")) + 1
        lines = []
        if end:
            first = _ENDED.match(body)
            assert first
            self._hold(first[1])
            if self._pending_size > MAX_LINE_LENGTH:
                self._warn(f"skipped a line longer than {MAX_LINE_LENGTH:,} characters")
            else:
                lines = _lines("".join(self._pending) + first[2])
            lines += _lines(body[first.end() : end])
            self._pending, self._pending_size = [], 0
        self._hold(body[end:])
        return lines

    def _hold(self, piece: str) -> None:
        self._pending_size += len(piece)
        if self._pending_size <= MAX_LINE_LENGTH:
            self._pending.append(piece)


def _lines(ended: str) -> list[str]:
    ended = ended.replace("\r\n", "\n")
    if ended.isascii() and not ended.encode().translate(None, _PLAIN_BYTES) and "#033[" not in ended:
        return ended.split("\n")[:-1]
    return [line for text, end in _ENDED.findall(ended) for line in _clean(text, end[-1] == "\r")]


def _clean(text: str, redrawn: bool) -> list[str]:
    ending = REDRAWN if redrawn else ""
    if "\x1b" in text or "#033" in text:
        if _CURSOR_UP.search(text):
            drawing, *rest = _CURSOR_UP.split(text)
            after = "".join(rest)
            return [_clean(drawing, False)[-1] + NESTED, *(_clean(after, redrawn) if after else [])]
        text = _ESCAPE.sub("", text)
    text = _CONTROL.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ").replace("\u2212", "-")
    if "\x08" not in text:
        return [text + ending]
    lines = []
    shown, *pieces = _BACKSPACES.split(text)
    for backspaces, written in zip(pieces[::2], pieces[1::2], strict=True):
        kept = shown[: max(0, len(shown) - len(backspaces))]
        if len(written) < len(backspaces) / 2:
            shown += f" {written}"  # a patch in the middle of a bar, not a new drawing
        else:
            lines.append(shown + REDRAWN)
            shown = kept + written
    return [*lines, shown + ending]
