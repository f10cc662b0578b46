"""A process's memory as /proc has it."""

import mmap
import re

from torch_memtrace.common.guarding import ignoring

_FIGURE = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)


def resident_bytes(pid: int) -> int:
    """It costs nothing to read. 0 if the process has gone."""
    with ignoring(OSError), open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
        return int(file.read(256).split()[1]) * mmap.PAGESIZE
    return 0


def anonymous_bytes() -> int | None:
    """This process's resident pages that are neither a file's nor shared. A forked child starts with these."""
    with ignoring(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident, shared, *_ = map(int, file.read(256).split())
        return (resident - shared) * mmap.PAGESIZE
    return None


def detailed_bytes(pid: int) -> tuple[int, int | None, int | None, int | None] | None:
    """RSS, PSS, private dirty and shared memory, which take a walk over every page. psutil has only the first two."""
    with ignoring(OSError), open(f"/proc/{pid}/smaps_rollup", "rb", buffering=0) as file:
        figures = {name: int(kib) * 1024 for name, kib in _FIGURE.findall(file.read(8192))}
        if b"Rss" in figures:
            return figures[b"Rss"], figures.get(b"Pss"), figures.get(b"Private_Dirty"), figures.get(b"Pss_Shmem")
    rss = resident_bytes(pid)
    return (rss, None, None, None) if rss else None
