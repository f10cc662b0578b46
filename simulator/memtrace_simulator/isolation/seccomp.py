"""Has the kernel ask the supervisor before each call that binds a socket or names a peer."""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable
from dataclasses import dataclass

from memtrace_simulator.isolation import kernel

_NUMBERS = {
    "x86_64": {"architecture": 0xC000003E, "seccomp": 317, "bind": 49, "connect": 42, "sendto": 44},
    "aarch64": {"architecture": 0xC00000B7, "seccomp": 277, "bind": 200, "connect": 203, "sendto": 206},
}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _SIXTH_ARGUMENT_OFFSET = 0, 4, 56
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _KEEP_SPECULATION, _NEW_LISTENER = 1, 4, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_REQUEST = struct.Struct("QIIiIQ6Q")


@dataclass(frozen=True)
class SocketCall:
    name: str
    pid: int
    descriptor: int
    address_at: int
    address_bytes: int


def install() -> int:
    """For this process and its descendants. Returns the descriptor for `answer`."""
    numbers = _NUMBERS.get(os.uname().machine)
    if numbers is None:
        raise OSError(errno.ENOSYS, f"not supported on {os.uname().machine}")
    program = [  # a jump has the number of instructions to skip if equal, and if not
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, 7, numbers["architecture"]),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_IF_EQUAL, 4, 0, numbers["bind"]),
        (_JUMP_IF_EQUAL, 3, 0, numbers["connect"]),
        (_JUMP_IF_EQUAL, 0, 3, numbers["sendto"]),
        (_LOAD, 0, 0, _SIXTH_ARGUMENT_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, 0),  # a `send`, which has no address
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return kernel.call("syscall", numbers["seccomp"], _SET_FILTER, _KEEP_SPECULATION | _NEW_LISTENER, header)


def answer(listener: int, allows: Callable[[SocketCall], bool]) -> None:
    """Until the last filtered process has exited."""
    names = {number: name for name, number in _NUMBERS[os.uname().machine].items()}
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while poller.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(OSError):  # the caller was killed or interrupted
            request = bytearray(_REQUEST.size)
            fcntl.ioctl(listener, _RECEIVE, request)
            identifier, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
            address_at, address_bytes = arguments[4:6] if names[number] == "sendto" else arguments[1:3]
            is_allowed = allows(SocketCall(names[number], pid, arguments[0] & 0xFFFFFFFF, address_at, address_bytes))
            error, flags = (0, _CONTINUE) if is_allowed else (-errno.ECONNREFUSED, 0)
            fcntl.ioctl(listener, _SEND, bytearray(struct.pack("QqiI", identifier, 0, error, flags)))
