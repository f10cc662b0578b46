"""The job's handle on its writer process: starts it, prints its messages, and waits for it at the end."""

import ctypes
import os
import time
from typing import Any

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel
from torch_memtrace.channel.spawn import python, start_writer
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.messages import print_once
from torch_memtrace.environment import liveness

TIMEOUT_S = 5.0  # with a writer that makes no progress
_START_UP_S = 20.0  # to import pyarrow on a busy machine
_sleep_us = ctypes.CDLL(None).usleep  # gevent's sleep would run the job's other greenlets


class WriterHandle:
    def __init__(self, **arguments: Any) -> None:
        """`arguments` are the arguments of `Writer`. What is sent before it is started waits for it."""
        self.arguments = arguments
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
    def has_written_trace(self) -> bool:
        """False if a message has already reported that the trace is lost or the disk is stuck."""
        return bool(self.channel.words[layout.HAS_WRITTEN]) and not self.has_failed and not self.is_stuck

    def start(self) -> None:
        if self.is_started:
            return
        self.is_started = True
        try:
            if self._owns_descriptor():
                start_writer(self._descriptor, self.arguments)
        finally:
            self._close_descriptor()
            self._writer_started = liveness.start_ticks(self.channel.words[layout.WRITER_PID])
            if not self.channel.words[layout.WRITER_PID]:
                self.channel.words[layout.HAS_FAILED] = 1
        if not self.channel.words[layout.WRITER_PID]:
            raise ChildProcessError(f"{python()} did not start the process that writes the trace")

    def relay_messages(self) -> None:
        for line in self.channel.lines():
            print_once(line)

    def flush(self, timeout_s: float) -> bool:
        """Wait, for as long as the writer makes progress, until it has written all that was sent."""
        words = self.channel.words
        position, rounds = words[layout.ROWS_HEAD], words[layout.ROUNDS]
        words[layout.FLUSHES_ASKED] += 1
        deadline = time.monotonic() + (timeout_s if rounds or timeout_s < TIMEOUT_S else _START_UP_S)
        while words[layout.ROWS_WRITTEN] < position:
            if rounds != words[layout.ROUNDS]:
                rounds, deadline = words[layout.ROUNDS], time.monotonic() + timeout_s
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
