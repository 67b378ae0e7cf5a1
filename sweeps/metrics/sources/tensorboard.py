"""Scalars from TensorBoard event files: length-prefixed records, each a protocol buffer."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.named import NamedValues

_HEADER = struct.Struct("<QI")  # the record's length, and that length's checksum
_FOOTER_BYTES = 4
# TensorFlow's data types: float, double, int32, int64 and half.
_TENSOR_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}


def _checksum(data: bytes) -> int:
    """The masked CRC-32C of TFRecord files. Only lengths are checked, so its speed does not matter."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_event_file(start: bytes) -> bool:
    return len(start) >= _HEADER.size and _HEADER.unpack_from(start)[1] == _checksum(start[:8])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return (number - (1 << 64) if number >> 63 else number), at
    raise ValueError("endless integer")


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its integer or its bytes."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            number, at = _varint(message, at)
            yield key >> 3, number
            continue
        size, at = _varint(message, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
        if size < 0:
            raise ValueError("negative length")
        yield key >> 3, message[at : at + size]
        at += size


def _scalar(value: dict[int, Any]) -> float | None:
    """A summary's `simple_value`, or its tensor if that holds one number."""
    if 2 in value:
        return float(struct.unpack("<f", value[2])[0])
    tensor = dict(_fields(value.get(8, b"")))
    layout = _TENSOR_FORMATS.get(tensor.get(1, 0))
    if layout is None or tensor.get(2):
        return None
    if packed := tensor.get(4) or tensor.get(5) or tensor.get(6):
        return float(struct.unpack(layout, packed)[0])
    whole = tensor.get(7) or tensor.get(10)
    return float(_varint(whole, 0)[0]) if whole else None


class EventFile:
    def __init__(self, state: ParseState, name: Path) -> None:
        self._state = state
        self._name = name
        self._values = NamedValues(state, name.parent, "TensorBoard tag")
        self._buffer = bytearray()
        self._checked_headers: set[bytes] = set()
        self._began: float | None = None
        self._broken = False

    def feed(self, data: bytes) -> None:
        if self._broken:
            return
        self._buffer += data
        try:
            for record in self._records():
                self._read_event(dict(_fields(record)))
        except (ValueError, LookupError, TypeError, AttributeError, struct.error):
            self._broken = True
            self._state.warn(f"{self._name} is damaged: the events from there on were skipped")

    def close(self) -> None:
        """A last record that is cut short was still being written."""

    def _records(self) -> Iterator[bytes]:
        buffer = self._buffer
        while len(buffer) >= _HEADER.size:
            header = bytes(buffer[: _HEADER.size])
            if header not in self._checked_headers and not is_event_file(header):
                raise ValueError("bad checksum")
            self._checked_headers.add(header)
            end = _HEADER.size + _HEADER.unpack(header)[0]
            if len(buffer) < end + _FOOTER_BYTES:
                return
            yield bytes(buffer[_HEADER.size : end])
            del buffer[: end + _FOOTER_BYTES]

    def _read_event(self, event: dict[int, Any]) -> None:
        seconds = None
        if 1 in event:
            (now,) = struct.unpack("<d", event[1])
            self._began = now if self._began is None else self._began
            seconds = now - self._began
        for _, summary in _fields(event.get(5, b"")):
            value = dict(_fields(summary))
            if (number := _scalar(value)) is not None:
                self._values.observe(value[1].decode(errors="replace"), number, (None, event.get(2, 0), seconds))
