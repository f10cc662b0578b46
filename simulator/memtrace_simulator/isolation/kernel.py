"""The Linux calls that Python 3.10 lacks."""

import ctypes
import os
import re
import struct
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_MOVE, MS_REC, MS_UNBINDABLE, MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x20000, 0x40000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
_MOUNT_SETATTR = 442  # calls since Linux 5.1 have one number on all architectures
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(source: Path | str, target: Path | str, kind: str = "", flags: int = 0, options: str = "") -> None:
    try:
        call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, os.fsencode(options))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(source), None, str(target)) from None


def bind(source: Path, target: Path) -> None:
    mount(source, target, flags=MS_BIND | MS_REC)


def make_read_only(target: Path) -> None:
    """With the mounts below it. Devices on it can still be written."""
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(target), _AT_RECURSIVE, attributes, len(attributes))


def mounts() -> dict[Path, str]:
    """The type of file system at each mount point."""
    rows = [line.split(b" ") for line in Path("/proc/self/mounts").read_bytes().splitlines()]
    return {Path(os.fsdecode(_unescape(row[1]))): row[2].decode() for row in rows}


def _unescape(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)
