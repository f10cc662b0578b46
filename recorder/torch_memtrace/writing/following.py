"""The writer's main thread. It empties the channel and watches the job, and touches no file, so that it ends with the
job whatever the disk does.
"""

import json
import os
import queue
import sys
import threading
import time
from typing import Any, NamedTuple

from torch_memtrace.writing import channel as layout
from torch_memtrace.writing.channel import Channel
from torch_memtrace.writing.codes import ROW
from torch_memtrace.writing.job import Job

_POLL_S, _ROUND_S = 0.015, 0.2
BATCH_ROWS = 1 << 14
_MOST_WAITING_BYTES = 16 << 20  # while pyarrow is imported, or the disk is slow
_PATIENCE_S = 5.0  # with a disk that makes no progress once the job has gone


class Rows(NamedTuple):
    """Event rows as codes.ROW lays them out."""

    content: memoryview
    checkpoint_of: str | None = None  # the table in which they open a file
    device: int = 0


class Delivery(NamedTuple):
    notes: list[memoryview]  # JSON rows, each with its table first
    events: list[Rows]
    status: tuple[int, int, int]  # the last seq, the step, and the events dropped so far
    position: int  # of the last row from the job's Python
    size: int
    is_last: bool


class Follower:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0
        self._urgency, self._next_round = 0, 0.0

    def next_delivery(self) -> Delivery:
        delivery = self._deliveries.get()
        self._bytes_out += delivery.size
        return delivery

    def collect(self, is_last: bool) -> None:
        words = self._channel.words
        urgency = words[layout.URGENT] + words[layout.NUDGES]
        is_due = urgency != self._urgency or time.monotonic() > self._next_round
        is_due |= words[layout.EVENTS_HEAD] - words[layout.EVENTS_TAIL] >= BATCH_ROWS
        if is_last or (is_due and self._bytes_in - self._bytes_out < _MOST_WAITING_BYTES):
            self._urgency, self._next_round = urgency, time.monotonic() + _ROUND_S
            delivery = self._take(is_last)
            self._bytes_in += delivery.size
            self._deliveries.put(delivery)

    def _take(self, is_last: bool) -> Delivery:
        channel, words = self._channel, self._channel.words
        # In this order, so that a stop comes with all that preceded it, and an event with its site.
        position = words[layout.ROWS_HEAD]
        status = words[layout.SEQ], words[layout.STEP], words[layout.DROPPED]
        events_head, notes_head = words[layout.EVENTS_HEAD], words[layout.NOTES_HEAD]
        notes, events = [], []

        def take_events(until: int) -> None:
            if until > words[layout.EVENTS_TAIL]:
                events.append(Rows(memoryview(channel.take_events(until))))

        for kind, content in (*channel.take_notes(notes_head), *channel.take_rows(position)):
            if kind == layout.JSON:
                notes.append(content)
            elif kind == layout.EVENTS:
                events.append(Rows(content))
            else:
                before, device, table = layout.CHECKPOINT_HEADING.unpack_from(content)
                take_events(before)
                events.append(Rows(content[layout.CHECKPOINT_HEADING.size :], table.rstrip(b"\0").decode(), device))
        take_events(events_head)
        size = sum(len(rows.content) for rows in events) + sum(2 * ROW.size + len(note) for note in notes) + 1024
        return Delivery(notes, events, status, position, size, is_last)


def follow(job: Job) -> None:
    channel = Channel(0)
    follower = Follower(channel)
    orders = json.loads(os.environ["_TORCH_MEMTRACE"])
    writing = threading.Thread(target=_write, args=(channel, follower, job, orders), daemon=True)
    writing.start()
    has_ended = False
    while writing.is_alive() and not has_ended:
        has_ended = job.ends_within(_POLL_S)
        follower.collect(has_ended)
    rounds = -1
    while writing.is_alive() and rounds != channel.words[layout.ROUNDS]:
        rounds = channel.words[layout.ROUNDS]
        writing.join(_PATIENCE_S if rounds else 6 * _PATIENCE_S)


def _write(channel: Channel, follower: Follower, job: Job, orders: dict[str, Any]) -> None:
    try:
        # pyarrow would load these if it could, and doubles its size with them.
        sys.modules.update(numpy=None, pandas=None)  # type: ignore[call-overload]
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        from torch_memtrace.writing.writer import Writer

        writer = Writer(channel, job, **orders)
        while writer.write(follower.next_delivery()):
            channel.words[layout.ROUNDS] += 1
    except Exception as error:
        channel.add_line(f"recording stopped: {error}; the job goes on")
        channel.words[layout.HAS_FAILED] = 1
        channel.words[layout.CHORES_ASKED] = time.monotonic_ns()
