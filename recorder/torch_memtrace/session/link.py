"""The job's hold on its writer: it starts it, passes on its messages, and waits for it at the end."""

import ctypes
import os
import time
from typing import Any

from torch_memtrace.guarding import ignoring
from torch_memtrace.messages import say
from torch_memtrace.session import liveness
from torch_memtrace.writing import channel as layout
from torch_memtrace.writing.channel import Channel
from torch_memtrace.writing.spawn import python, start_writer

PATIENCE_S = 5.0  # with a writer that makes no progress
_START_UP_S = 20.0  # to import pyarrow on a crowded machine
_sleep_us = ctypes.CDLL(None).usleep  # gevent's sleep would run the job's other greenlets


class Link:
    def __init__(self, **orders: Any) -> None:
        """`orders` are the arguments of `Writer`. What is sent before it is started waits for it."""
        self.orders = orders
        self.is_started = self.is_stuck = False
        self._descriptor = Channel.new_descriptor()
        self._file = os.fstat(self._descriptor)
        self.channel = Channel(self._descriptor)
        self._writer_started: int | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.channel.words[layout.HAS_FAILED])

    @property
    def has_died(self) -> bool:
        return self.is_started and not self._is_alive() and not self.has_failed

    @property
    def left_a_trace(self) -> bool:
        """False where a line has already said that it is lost or stuck."""
        return bool(self.channel.words[layout.HAS_WRITTEN]) and not self.has_failed and not self.is_stuck

    def start(self) -> None:
        if self.is_started:
            return
        self.is_started = True
        try:
            if self._owns_descriptor():
                start_writer(self._descriptor, self.orders)
        finally:
            self._close_descriptor()
            self._writer_started = liveness.start_ticks(self.channel.words[layout.WRITER_PID])
            if not self.channel.words[layout.WRITER_PID]:
                self.channel.words[layout.HAS_FAILED] = 1
        if not self.channel.words[layout.WRITER_PID]:
            raise ChildProcessError(f"{python()} did not start the process that writes the trace")

    def relay_messages(self) -> None:
        for line in self.channel.lines():
            say(line)

    def flush(self, patience_s: float) -> bool:
        """Wait, for as long as the writer gets on, until it has written all that was sent."""
        words = self.channel.words
        position, rounds = words[layout.ROWS_HEAD], words[layout.ROUNDS]
        words[layout.NUDGES] += 1
        deadline = time.monotonic() + (patience_s if rounds or patience_s < PATIENCE_S else _START_UP_S)
        while words[layout.ROWS_WRITTEN] < position:
            if rounds != words[layout.ROUNDS]:
                rounds, deadline = words[layout.ROUNDS], time.monotonic() + patience_s
            if time.monotonic() > deadline or self.has_failed or not self._is_alive():
                break
            _sleep_us(2000)
        return words[layout.ROWS_WRITTEN] >= position

    def close(self) -> None:
        self._close_descriptor()
        self.channel.detach()

    def _is_alive(self) -> bool:
        started = liveness.start_ticks(self.channel.words[layout.WRITER_PID])
        return started is not None and started == self._writer_started

    def _owns_descriptor(self) -> bool:
        """The job may have closed it, and opened a file of its own that has the same number."""
        with ignoring(OSError):
            return os.path.samestat(os.fstat(self._descriptor), self._file)
        return False

    def _close_descriptor(self) -> None:
        if self._owns_descriptor():
            os.close(self._descriptor)
        self._descriptor = -1
