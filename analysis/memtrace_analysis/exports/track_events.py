"""The few messages of Perfetto's protobuf trace format that the export needs, so that protobuf is no dependency."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import BinaryIO

BEGIN, END, INSTANT, _COUNTER = 1, 2, 3, 4  # TrackEvent.Type
_UNIT_SIZE_BYTES = 3  # CounterDescriptor.Unit
_ONE_BYTE = [bytes([number]) for number in range(128)]


def _varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    number &= 2**64 - 1
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


class TrackEvents:
    """Writes a Trace message. The comments name the fields that the numbers stand for."""

    _SEQUENCE = _field(10, 1)  # trusted_packet_sequence_id

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._tracks = 0

    def group(self, name: str) -> int:
        """A process, which Perfetto shows as a group of tracks. Real pids can repeat between hosts."""
        return self._track(_field(3, _field(1, self._tracks + 1) + _field(6, name)))  # process: pid, process_name

    def track(self, group: int, name: str, *, counts_bytes: bool = False) -> int:
        counter = _field(8, _field(3, _UNIT_SIZE_BYTES)) if counts_bytes else b""  # counter: unit
        return self._track(_field(5, group) + _field(2, name) + counter)  # parent_uuid, name

    def count(self, track: int, ts_ns: int, value: int) -> None:
        self._event(_COUNTER, track, ts_ns, _field(30, value))  # counter_value

    def start(
        self, kind: int, track: int, ts_ns: int, name: str, details: Mapping[str, int | str], flow: int | None
    ) -> None:
        body = _field(23, name)
        for key, value in details.items():  # debug_annotations: name, and int_value or string_value
            body += _field(4, _field(10, key) + _field(4 if isinstance(value, int) else 6, value))
        if flow is not None:
            body += _varint(47 << 3 | 1) + struct.pack("<Q", flow)  # flow_ids, a fixed64
        self._event(kind, track, ts_ns, body)

    def end(self, track: int, ts_ns: int) -> None:
        self._event(END, track, ts_ns, b"")

    def _track(self, description: bytes) -> int:
        self._tracks += 1
        self._packet(_field(60, _field(1, self._tracks) + description))  # track_descriptor: uuid
        return self._tracks

    def _event(self, kind: int, track: int, ts_ns: int, body: bytes) -> None:
        # timestamp, and track_event: type, track_uuid
        self._packet(_field(8, ts_ns) + _field(11, _field(9, kind) + _field(11, track) + body))

    def _packet(self, content: bytes) -> None:
        self._sink.write(_field(1, content + self._SEQUENCE))
