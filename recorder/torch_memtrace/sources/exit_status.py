"""Has the C library write this process's exit status to a file as it exits.

Python does not tell exit handlers the status. The writer can ask the kernel, but before Linux 6.15 only until the
parent has collected it, and a container's end kills the writer first.
"""

import ctypes
import os

from torch_memtrace.common.codes import EXIT_STATUS_FILE

_libc = ctypes.CDLL(None)
_libc.fopen.restype = ctypes.c_void_p
_stream: tuple[int, ctypes.c_void_p] | None = None  # with the pid that opened it


def write_at_exit(directory: str) -> None:
    """Call it only at exit, since it opens a descriptor. Python has shut down by then, so the handler is C's."""
    global _stream
    if hasattr(_libc, "on_exit") and (
        opened := _libc.fopen(os.fsencode(os.path.join(directory, EXIT_STATUS_FILE)), b"we")
    ):
        _stream = os.getpid(), ctypes.c_void_p(opened)
        _libc.on_exit(_libc.fputc, _stream[1])  # which is called with the status and the stream


def write_now(status: int) -> None:
    """Before `_exit`, which runs no handler."""
    if _stream is not None and _stream[0] == os.getpid():
        _libc.fputc(status & 0xFF, _stream[1])
        _libc.fflush(_stream[1])
