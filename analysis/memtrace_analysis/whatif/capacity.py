"""How much of a GPU one process's allocator can use: of the recorded GPU, or of another."""

import contextlib
import math
from typing import NamedTuple

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Row
from memtrace_analysis.whatif.settings import Settings
from memtrace_simulator import gpus


class Capacity(NamedTuple):
    total: int | None
    available: float  # what the driver would give
    limit: float  # the process's own
    doubt: float = 0  # the share of that which the GPU may lack

    @property
    def usable(self) -> int | None:
        return None if (least := min(self.available, self.limit)) == math.inf else int(least)

    def times(self, factor: float) -> "Capacity":
        return self._replace(available=self.available * factor, limit=self.limit * factor)


def profile_of(name: str) -> gpus.Gpu:
    try:
        return gpus.find(name)
    except ValueError as error:
        raise MemtraceError(f"--gpu {name!r} is not understood: {error}.") from None


def recorded_profile(device: Row) -> gpus.Gpu | None:
    with contextlib.suppress(ValueError):
        return gpus.find((device["gpu_name"] or "").removeprefix("Simulated "))
    return None


def card_memory(size: int) -> tuple[int, int]:
    """The least and the most that torch sees of a GPU of this size. A whole number of GB is a card's label."""
    label, rest = divmod(size, 10**9)
    if rest:
        return size, size
    alike = [gpu.memory_mib << 20 for gpu in gpus.all_gpus() if 0.9 * label <= gpu.memory_mib / 1024 <= label]
    return (min(alike), max(alike)) if alike else (int(0.97 * (label << 30)), label << 30)


def capacity_of(
    device: Row, others: Row, settings: tuple[Settings, Settings], gpu: str | None, size: int | None
) -> Capacity:
    """`settings` are the recorded and the chosen ones. `size` overrides the memory of the GPU that `gpu` names."""
    recorded, chosen = settings
    total, doubt = device["total_bytes"], 0.0
    profile = profile_of(gpu) if gpu else None
    overhead = max(others["overhead_bytes"] or 0, profile.context_mib[0] << 20 if profile else 0)
    ours = overhead + (others["peer_bytes"] or 0)
    if size:
        least, capacity = card_memory(size)
        available: float = capacity - ours - ((device["driver_bytes"] or 0) if least == size else 0)
        doubt = 1 - least / capacity
    elif profile:
        capacity = profile.memory_mib << 20
        available = capacity - ours
    else:
        capacity = total
        available = device["usable_bytes"] or (total - ours - (others["foreign_bytes"] or 0) if total else math.inf)
        if not (device["failure"] or device["was_unlimited"]):  # it did have this much
            available = max(available, device["peak_reserved"] or 0)
    limit = math.inf
    if device["limit_bytes"] and recorded.fraction == 1:
        limit = device["limit_bytes"] * (capacity / total if total else 1)
    if chosen.fraction < 1 and capacity:
        limit = min(limit, chosen.fraction * capacity)
    return Capacity(capacity, max(available, 0), limit, doubt)
