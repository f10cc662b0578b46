"""The recorded process as the kernel shows it to its writer: whether it has ended, and how."""

import fcntl
import os
import select
import struct
import time

_STATE, _VIRTUAL_BYTES, _STACK_START, _WAIT_STATUS = 0, 20, 25, 49  # in /proc/PID/stat, after the name
_LOOK_S = 0.2
# PIDFD_GET_INFO, from Linux 6.15, tells the status even after the parent has collected it.
_GET_INFO, _HAS_STATUS, _INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")


class Job:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.was_replaced = False  # by exec
        self._stat = os.open(f"/proc/{pid}/stat", os.O_RDONLY)  # it stays this process's if the pid is reused
        self._stack_start = self._fields()[_STACK_START]
        self._wait_status: int | None = None
        self._next_look = 0.0
        try:
            self._handles = [os.pidfd_open(pid)]
        except (OSError, AttributeError):  # before Linux 5.3
            self._handles = []

    def ends_within(self, seconds: float) -> bool:
        has_ended = bool(select.select(self._handles, [], [], seconds)[0])
        if not has_ended and time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _LOOK_S
        fields = self._fields()
        if not fields or fields[_STATE] in (b"Z", b"X"):
            is_told = fields and self._stack_start != b"0"  # both read 0 for whoever may not trace the process
            self._wait_status = int(fields[_WAIT_STATUS]) if is_told else None
            return True
        has_memory = fields[_VIRTUAL_BYTES] != b"0"  # an ending process gives that up first
        self.was_replaced = has_memory and fields[_STACK_START] not in (b"0", self._stack_start)
        return has_ended or self.was_replaced

    def exit_status(self) -> int | None:
        """The exit code, or minus the signal. Older kernels tell only until the parent has collected it."""
        status = self._wait_status if self._wait_status is not None else self._status_once_collected()
        return None if status is None else os.waitstatus_to_exitcode(status)

    def _status_once_collected(self) -> int | None:
        deadline = time.monotonic() + _LOOK_S
        while self._handles and not self.was_replaced and time.monotonic() < deadline:
            try:
                known, status = _INFO.unpack(fcntl.ioctl(self._handles[0], _GET_INFO, _INFO.pack(_HAS_STATUS, 0)))
            except OSError:
                break
            if known & _HAS_STATUS:
                return int(status)
            time.sleep(0.005)
        return None

    def _fields(self) -> list[bytes]:
        try:
            return os.pread(self._stat, 4096, 0).rpartition(b")")[2].split()
        except ProcessLookupError:
            return []
