"""Scalars from TensorBoard event files: length-prefixed records, each a protocol buffer."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.named import NamedValues

_HEADER = struct.Struct("<QI")  # the record's length, and that length's checksum
_FOOTER_BYTES = 4
# TensorFlow's data types: float, double, int32, int64, bfloat16 and half.
_BFLOAT16 = 14
_TENSOR_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", _BFLOAT16: "<f", 19: "<e"}
# The fields that a scalar needs, with their numbers and types. A star marks a list.
_SCHEMA = {
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
    "Summary": {"value*": (1, "Value")},
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "Shape"), "content": (4, "bytes"), "half_bits*": (13, "int32")}
    | {"floats*": (5, "float"), "doubles*": (6, "double"), "ints*": (7, "int32"), "longs*": (10, "int64")},
    "Shape": {"dim*": (2, "Dim")},
    "Dim": {"size": (1, "int64")},
}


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


@cache
def _event_class() -> Any:
    """Built from _SCHEMA, since TensorBoard's own classes come with heavy imports."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, kinds = descriptor_pb2.FileDescriptorProto(name="event.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            added = message.field.add(name=field.rstrip("*"), number=number)
            added.label = kinds.LABEL_REPEATED if field.endswith("*") else kinds.LABEL_OPTIONAL
            added.type = kinds.Type.Value("TYPE_MESSAGE" if kind in _SCHEMA else f"TYPE_{kind.upper()}")
            if kind in _SCHEMA:
                added.type_name = f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))


def _scalar(value: Any) -> float | None:
    """A summary's `simple_value`, or its tensor if that holds one number."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in _TENSOR_FORMATS or any(dim.size != 1 for dim in tensor.shape.dim):
        return None
    if packed := tensor.content or b"".join(struct.pack("<H", bits) for bits in tensor.half_bits):
        padding = b"\0\0" if tensor.dtype == _BFLOAT16 else b""
        return float(struct.unpack(_TENSOR_FORMATS[tensor.dtype], padding + packed)[0])
    return next(map(float, (*tensor.floats, *tensor.doubles, *tensor.ints, *tensor.longs)), None)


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
        from google.protobuf.message import DecodeError

        if self._broken:
            return
        self._buffer += data
        try:
            for record in self._records():
                self._read_event(_event_class().FromString(record))
        except (ValueError, DecodeError, struct.error):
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

    def _read_event(self, event: Any) -> None:
        seconds = None
        if event.HasField("wall_time"):
            self._began = event.wall_time if self._began is None else self._began
            seconds = event.wall_time - self._began
        for value in event.summary.value:
            if (number := _scalar(value)) is not None:
                self._values.observe(value.tag.decode(errors="replace"), number, (None, event.step, seconds))
