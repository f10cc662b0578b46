"""Takes what the job has put in the channel, and queues it in chunks for the thread that writes."""

import queue
import time
from typing import NamedTuple

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel
from torch_memtrace.common.codes import COMPACT, PATTERN, ROW

_ROUND_S = 0.2
BATCH_ROWS = 1 << 15
_MAX_WAITING_BYTES = 16 << 20  # while pyarrow is imported, or the disk is slow


class Rows(NamedTuple):
    """Event rows as codes.ROW lays them out or, if there are `patterns`, as codes.COMPACT does."""

    content: bytes | memoryview
    patterns: bytes | memoryview | None = None
    checkpoint_of: str | None = None  # the table in which they open a file
    device: int = 0


class Chunk(NamedTuple):
    notes: list[memoryview]  # JSON rows, each with its table first
    events: list[Rows]
    status: tuple[int, int, int]  # the last seq, the step, and the events dropped so far
    position: int  # of the last row from the job's Python
    size: int
    is_last: bool


class ChannelReader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._chunks: queue.SimpleQueue[Chunk] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0
        self._urgency, self._next_round = 0, 0.0

    def next_chunk(self) -> Chunk:
        chunk = self._chunks.get()
        self._bytes_out += chunk.size
        return chunk

    def collect(self, is_last: bool) -> None:
        words = self._channel.words
        urgency = words[layout.URGENT] + words[layout.FLUSHES_ASKED]
        is_due = urgency != self._urgency or time.monotonic() > self._next_round
        is_due |= words[layout.EVENTS_HEAD] - words[layout.EVENTS_TAIL] >= BATCH_ROWS
        if is_last or (is_due and self._bytes_in - self._bytes_out < _MAX_WAITING_BYTES):
            self._urgency, self._next_round = urgency, time.monotonic() + _ROUND_S
            chunk = self._take(is_last)
            self._bytes_in += chunk.size
            self._chunks.put(chunk)

    def _take(self, is_last: bool) -> Chunk:
        channel, words = self._channel, self._channel.words
        position = words[layout.ROWS_HEAD]  # first, so that a stop comes with all that preceded it
        status = words[layout.SEQ], words[layout.STEP], words[layout.DROPPED]
        *heads, notes_head = channel.heads()
        notes, events = [], []

        def take_events(until: int, patterns_until: int) -> None:
            if until > words[layout.EVENTS_TAIL]:
                events.append(Rows(*channel.take_events(until, patterns_until)))

        for kind, content in (*channel.take_notes(notes_head), *channel.take_rows(position)):
            if kind == layout.JSON:
                notes.append(content)
            elif kind == layout.EVENTS:
                events.append(Rows(content))
            else:
                *before, device, table = layout.CHECKPOINT_HEADING.unpack_from(content)
                take_events(*before)
                body, name = content[layout.CHECKPOINT_HEADING.size :], table.rstrip(b"\0").decode()
                if kind == layout.COMPACT_CHECKPOINT:  # each row is the next pattern, which is all zeros
                    events.append(Rows(bytes(len(body) // PATTERN.size * COMPACT.size), body, name))
                else:
                    events.append(Rows(body, None, name, device))
        take_events(*heads)
        size = sum(len(rows.content) + len(rows.patterns or b"") for rows in events)
        size += sum(2 * ROW.size + len(note) for note in notes) + 1024
        return Chunk(notes, events, status, position, size, is_last)
