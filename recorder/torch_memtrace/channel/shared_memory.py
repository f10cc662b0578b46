"""The memory that a job shares with its writer. probe/src/channel.h has the same layout.

It holds a header, the totals of totals.py, and four rings, each with one author: the native probe's events, their
patterns, its other rows, and whatever the recorder's Python sends. What is in it outlives the job, so SIGKILL loses
nothing. The job keeps no descriptor for it.

The two large rings start again from their first byte, at the position in their `ORIGIN` word, whenever they are empty.
So they take little memory also where pages cannot be given back, as under gVisor.
"""

import _thread
import ctypes
import fcntl
import mmap
import os
import struct
import sys
from collections.abc import Iterator

from torch_memtrace.common.codes import COMPACT, PATTERN
from torch_memtrace.common.guarding import ignoring

# The header's words, by author: the probe, the writer (which the probe reads), the writer, and the recorder's Python.
EVENTS_HEAD, SEQ, STEP, DROPPED, CPU_BYTES, NOTES_HEAD, URGENT, HEAP_SCAN_WANTED, NOTES_ORIGIN, PATTERNS_HEAD = range(
    10
)
EVENTS_TAIL, NOTES_TAIL, TASKS_ASKED, CHECKPOINT_ASKED, STACKS_ARE_FULL = range(16, 21)
ROWS_TAIL, ROWS_WRITTEN, ROUNDS, WRITER_PID, HAS_WRITTEN, HAS_FAILED, HEAP_ASKED, PATTERNS_TAIL = range(32, 40)
ROWS_HEAD, ROWS_ORIGIN, FLUSHES_ASKED, HEAP_ANSWERED, *HEAP = range(48, 56)

JSON, EVENTS, CHECKPOINT, COMPACT_CHECKPOINT = range(4)  # kinds of message
CHECKPOINT_HEADING = struct.Struct("qqi12s")  # the positions among events and patterns, the device and the table
EVENT_ROWS = 1 << 17

_MIB = 1 << 20
_PREFIX = struct.Struct("II")  # a message's length and kind
_WORDS, _LINES = slice(0, 512), slice(512, 4096)
_EVENTS = slice(_MIB, _MIB + EVENT_ROWS * COMPACT.size)
_PATTERNS = slice(_EVENTS.stop, _EVENTS.stop + EVENT_ROWS * PATTERN.size)
_TOTALS = slice(_PATTERNS.stop, _PATTERNS.stop + 6 * _MIB)
_NOTES = slice(_TOTALS.stop, _TOTALS.stop + 256 * _MIB)
_ROWS = slice(_NOTES.stop, _NOTES.stop + 64 * _MIB)
_SIZE = _ROWS.stop

# Not the mmap module, which keeps a descriptor, and closes it even if its number has become the job's.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def _fence() -> None:
    """Python has no memory barrier. Releasing a lock and taking it again is one, which Arm needs."""
    lock = _thread.RLock()
    with lock:
        pass
    with lock:
        pass


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.address: int = _libc.mmap(None, _SIZE, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
        if self.address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        _libc.madvise(self.address, _SIZE, mmap.MADV_DONTDUMP)
        self._memory = memoryview((ctypes.c_char * _SIZE).from_address(self.address)).cast("B")
        self.words = self._memory[_WORDS].cast("q")

    @staticmethod
    def new_descriptor() -> int:
        """Of memory that no file system names, so that nothing is left behind and /dev/shm may be small."""
        if sys.platform != "linux":
            raise OSError("recording needs Linux")
        lowest = _libc.memfd_create(b"memtrace", 1)  # MFD_CLOEXEC; not every Python was built with os.memfd_create
        if lowest < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            os.ftruncate(lowest, _SIZE)
            return fcntl.fcntl(lowest, fcntl.F_DUPFD_CLOEXEC, 3)  # and never in the place of a closed stdout
        finally:
            os.close(lowest)

    def detach(self) -> None:
        """Anything sent afterwards is dropped."""
        address, self.address = self.address, 0
        self._memory = memoryview(bytearray(_LINES.stop))
        self.words = self._memory[_WORDS].cast("q")
        if address:
            _libc.munmap(address, _SIZE)

    def totals(self) -> memoryview:
        """Their words, of which there are none after `detach`. Do not keep them."""
        return self._memory[_TOTALS].cast("q")

    # The job's side.

    def unread_bytes(self) -> int:
        return self.words[ROWS_HEAD] - self.words[ROWS_TAIL]

    def send(self, kind: int, content: bytes) -> bool:
        """False if the ring is full. Callers must hold a lock."""
        message, ring = _PREFIX.pack(len(content), kind) + content, self._memory[_ROWS]
        if self.unread_bytes() + len(message) > len(ring) - _MIB:
            return False
        head = self.words[ROWS_HEAD]
        if not self.unread_bytes():
            self.words[ROWS_ORIGIN] = head
        at = (head - self.words[ROWS_ORIGIN]) % len(ring)
        first, rest = message[: len(ring) - at], message[len(ring) - at :]
        ring[at : at + len(first)], ring[: len(rest)] = first, rest
        _fence()
        self.words[ROWS_HEAD] = head + len(message)
        return True

    def lines(self) -> list[str]:
        """The writer's messages. It has no stderr: holding the job's would keep a pipe open after the job has ended."""
        return bytes(self._memory[_LINES]).partition(b"\0")[0].decode(errors="replace").split("\n")[:-1]

    # The writer's side.

    def add_line(self, text: str) -> None:
        lines = "".join(f"{line}\n" for line in [*self.lines(), " ".join(text.split("\n"))[:800]])
        with ignoring(ValueError):  # it is full
            encoded = lines.encode(errors="backslashreplace")
            self._memory[_LINES][: len(encoded)] = encoded

    def take_events(self, head: int, patterns_head: int) -> tuple[bytes, bytes]:
        """The events and the patterns before those positions."""
        events = self._copy(_EVENTS, self.words[EVENTS_TAIL] * COMPACT.size, head * COMPACT.size)
        patterns = self._copy(_PATTERNS, self.words[PATTERNS_TAIL] * PATTERN.size, patterns_head * PATTERN.size)
        self.words[EVENTS_TAIL], self.words[PATTERNS_TAIL] = head, patterns_head
        return events, patterns

    def heads(self) -> list[int]:
        """Read in this order, an event comes with its pattern, and both with their site and the checkpoint before."""
        positions = []
        for word in (EVENTS_HEAD, PATTERNS_HEAD, NOTES_HEAD):
            positions.append(self.words[word])
            _fence()
        return positions

    def take_notes(self, head: int) -> Iterator[tuple[int, memoryview]]:
        return _split(self._take(_NOTES, NOTES_TAIL, NOTES_ORIGIN, head))

    def take_rows(self, head: int) -> Iterator[tuple[int, memoryview]]:
        return _split(self._take(_ROWS, ROWS_TAIL, ROWS_ORIGIN, head))

    def _take(self, ring: slice, tail_word: int, origin_word: int, head: int) -> bytes:
        if head == self.words[tail_word]:  # the origin may be moving
            return b""
        _fence()
        begin, end = (position - self.words[origin_word] for position in (self.words[tail_word], head))
        content = self._copy(ring, begin, end)
        for mebibyte in range(begin // _MIB, end // _MIB):
            _libc.madvise(
                self.address + ring.start + mebibyte * _MIB % (ring.stop - ring.start), _MIB, mmap.MADV_REMOVE
            )
        self.words[tail_word] = head
        return content

    def _copy(self, ring: slice, begin: int, end: int) -> bytes:
        memory = self._memory[ring]
        first = memory[begin % len(memory) :][: end - begin]
        _fence()
        content = b"".join([first, memory[: end - begin - len(first)]])
        _fence()
        return content


def _split(content: bytes) -> Iterator[tuple[int, memoryview]]:
    at, view = 0, memoryview(content)
    while at < len(content):
        length, kind = _PREFIX.unpack_from(content, at)
        at += _PREFIX.size + length
        yield kind, view[at - length : at]
