"""Identifies a process even if its pid is reused."""

import os
from typing import Any

from torch_memtrace.common.guarding import ignoring


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def start_ticks(pid: int) -> int | None:
    """When it began, since boot. None once it has ended."""
    with ignoring(OSError):
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        return None if fields[0] in (b"Z", b"X") else int(fields[19])
    return None


def boot_id() -> str | None:
    with ignoring(OSError):
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()
    return None


def of(pid: int) -> dict[str, Any] | None:
    with ignoring(OSError):
        return {
            "boot_id": boot_id(),
            "pid_namespace": os.readlink("/proc/self/ns/pid"),
            "start_ticks": start_ticks(pid),
        }
    return None


def start_time(pid: int) -> float | None:
    """In Unix time, and the same whoever asks."""
    with ignoring(OSError, IndexError):
        if (ticks := start_ticks(pid)) is not None:
            return int(_read("/proc/stat").split(b"btime")[1].split()[0]) + ticks / os.sysconf("SC_CLK_TCK")
    return None
