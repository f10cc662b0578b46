"""Where each GPU's memory goes, and each host's."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.web.parts.places import Place

_ORDER = ("tensors", "cache", "context", "libraries", "stray", "foreign", "pinned", "shared", "other", "unattributed")
_MOST_LISTED = 8
_LISTED_OF_MANY = 4


@dataclass(frozen=True)
class Entry:
    place: Place
    parts: list[Row]

    @property
    def total_bytes(self) -> int:
        return sum(part["bytes"] for part in self.parts)

    @property
    def position(self) -> int | None:
        """The time that it shows."""
        ts_ns = self.parts[0].get("ts_ns")
        return ts_ns - self.place.origin if ts_ns and self.place.has_clock else None

    @property
    def drawn_bytes(self) -> int:
        """The remainder can be negative, and that cannot be drawn."""
        return sum(max(part["bytes"], 0) for part in self.parts)


@dataclass(frozen=True)
class Breakdown:
    entries: list[Entry]  # all of them, for the overview
    listed: list[Entry]
    scale_bytes: int
    sources: set[str]


def breakdowns(database: Database, places: dict[str, Place], most: int) -> dict[str, Breakdown]:
    """For each of gpu, host and cpu."""
    parts = defaultdict(list)
    for row in sorted(database.rows(load("page/breakdown")), key=lambda row: _ORDER.index(row["part"])):
        parts[row["place"]].append(row)
    on_gpus = any(place.kind == "gpu" for place in places.values())
    entries = defaultdict(list)
    for key, place in places.items():
        if place.kind == "cpu" and not on_gpus:
            parts[key].append({"part": "tensors", "bytes": place.peak_bytes, "source": "peak", "estimated": False})
        if parts[key]:
            entries[place.kind].append(Entry(place, parts[key]))
    return {kind: _breakdown(members, most) for kind, members in entries.items()}


def _breakdown(entries: list[Entry], most: int) -> Breakdown:
    fullest = sorted(entries, key=lambda entry: -entry.total_bytes)
    listed = entries
    if len(entries) > _MOST_LISTED:
        listed = [*fullest[: _LISTED_OF_MANY - 1], fullest[len(entries) // 2]]
    kept = {entry.place.key for entry in fullest[:most]}
    largest = max(entry.drawn_bytes for entry in entries)
    capacity = max(entry.place.limit_bytes or 0 for entry in entries)
    # Scaling a mostly empty GPU's bar to its capacity would hide its parts. A single host's bar shows how much is left.
    is_one_host = len(entries) == 1 and entries[0].place.kind == "host"
    to_capacity = largest > capacity / (100 if is_one_host else 2)
    return Breakdown(
        entries=[entry for entry in entries if entry.place.key in kept],
        listed=listed,
        scale_bytes=max(largest, capacity if to_capacity else 0, 1),
        sources={entry.parts[0]["source"] for entry in entries},
    )
