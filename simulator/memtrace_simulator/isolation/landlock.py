"""Denies writes, where they cannot go to an overlay."""

import contextlib
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from memtrace_simulator.isolation import kernel, namespaces

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on all architectures
_ASK_VERSION, _PATH_BENEATH = 1, 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def deny_writes_outside(writable: Iterable[Path]) -> None:
    """Devices other than GPUs stay writable, and so does /dev/shm, which a DataLoader's workers need."""
    version = kernel.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    to_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    to_directories = to_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ruleset = kernel.call("syscall", _CREATE_RULESET, struct.pack("Q", to_directories), 8, 0)
    devices = set(filter(Path.is_char_device, Path("/dev").iterdir())) - set(namespaces.gpu_devices())
    rules = dict.fromkeys([*devices, Path("/dev/pts"), Path("/proc"), Path("/proc/self/fd/1")], to_files)
    rules.update(dict.fromkeys([*writable, Path("/dev/shm")], to_directories))
    for path, rights in rules.items():
        with contextlib.suppress(OSError):  # it is missing, or is a pipe, which needs no rule
            descriptor = os.open(path, os.O_PATH)  # closed when the command starts
            kernel.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
