"""Bytes in any chunks -> the same clean lines."""

import codecs
import re
from collections.abc import Callable

MAX_LINE_BYTES = 100_000

# A line that ends in one of these was drawn to be replaced.
REDRAWN = "\r"
NESTED = "\x0b"  # the cursor went back up: a bar under another bar

_CURSOR_UP = re.compile(r"\x1b\[\d*[AF]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|\([AB0])|#033\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f\ufeff\ufffd]")
_BACKSPACES = re.compile(r"(\x08+)")
_ENDED = re.compile(rb"([^\r\n]*)(\r*\n|\r+)")
_PLAIN_BYTES = bytes(set(range(32, 256)) - {0x7F} | {9, 10})


class LineSplitter:
    """One stream. Each line is decoded alone, so a stray byte spoils nothing else."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._start: bytes | None = b""  # held until the encoding is known
        self._utf16: codecs.IncrementalDecoder | None = None
        self._pending: list[bytes] = []
        self._pending_size = 0
        self._after_return = False

    def feed(self, data: bytes) -> list[str]:
        if self._start is not None:
            data = self._recognise_encoding(self._start + data)
        if self._utf16:
            data = self._utf16.decode(data).encode()
        lines: list[str] = []
        # Within a block this short, only the line that began before it can be too long.
        for start in range(0, len(data), MAX_LINE_BYTES):
            lines += self._split(data[start : start + MAX_LINE_BYTES])
        return lines

    def close(self) -> list[str]:
        rest, self._start = self._start or b"", None
        lines = self._split(rest) if rest else []
        return lines + self._split(b"\n") if self._pending_size else lines

    def _recognise_encoding(self, start: bytes) -> bytes:
        if start in (b"", b"\xff", b"\xfe") or (len(start) < 4 and b"\n" not in start[:1] and _may_be_wide(start)):
            self._start = start
            return b""
        self._start = None
        for encoding, mark, zeros in (("utf-16-le", b"\xff\xfe", 1), ("utf-16-be", b"\xfe\xff", 0)):
            if start.startswith(mark) or (start[zeros:4:2] == b"\0\0" and all(start[1 - zeros : 4 : 2])):
                self._utf16 = codecs.getincrementaldecoder(encoding)("replace")
        return start

    def _split(self, block: bytes) -> list[str]:
        if self._after_return:
            block = b"\r" + block
        # A carriage return may yet turn out to be half of CRLF.
        body = block.rstrip(b"\r")
        self._after_return = len(body) < len(block)
        end = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
        lines = []
        if end:
            first = _ENDED.match(body)
            assert first
            self._hold(first[1])
            if self._pending_size > MAX_LINE_BYTES:
                self._warn(f"skipped a line longer than {MAX_LINE_BYTES:,} bytes")
            else:
                lines = _lines(b"".join(self._pending) + first[2])
            lines += _lines(body[first.end() : end])
            self._pending, self._pending_size = [], 0
        self._hold(body[end:])
        return lines

    def _hold(self, piece: bytes) -> None:
        self._pending_size += len(piece)
        if self._pending_size <= MAX_LINE_BYTES:
            self._pending.append(piece)


def _may_be_wide(start: bytes) -> bool:
    return len(start) < 2 or b"\0" in start


def _lines(ended: bytes) -> list[str]:
    ended = ended.replace(b"\r\n", b"\n")
    if ended.isascii() and not ended.translate(None, _PLAIN_BYTES) and b"#033[" not in ended:
        return ended.decode().split("\n")[:-1]
    return [line for raw, end in _ENDED.findall(ended) for line in _clean(decode(raw), end[-1:] == b"\r")]


def decode(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        pass
    try:
        text = raw.decode("gbk")
        # One stray byte before a letter is valid GBK too, and would eat that letter.
        if re.search(rb"[\xa1-\xfe]{4}|\xa8[\x80-\x87]", raw):
            return text
    except UnicodeDecodeError:
        pass
    return raw.replace(b" \xb1 ", " ± ".encode()).decode(errors="replace")


def _clean(text: str, redrawn: bool) -> list[str]:
    ending = REDRAWN if redrawn else ""
    if "\x1b" in text or "#033" in text:
        if _CURSOR_UP.search(text):
            drawing, *rest = _CURSOR_UP.split(text)
            after = "".join(rest)
            return [_clean(drawing, False)[-1] + NESTED, *(_clean(after, redrawn) if after else [])]
        text = _ESCAPE.sub("", text)
    text = _CONTROL.sub("", text).replace("\xa0", " ").replace("\u2212", "-")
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
