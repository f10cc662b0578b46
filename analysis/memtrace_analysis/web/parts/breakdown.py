"""Where each GPU's memory goes, and each host's."""

from __future__ import annotations

import itertools

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_ORDER = ["tensors", "cache", "context", "libraries", "stray", "foreign", "pinned", "shared", "other", "unattributed"]
_MAX_LISTED = 8


def breakdowns(database: Database, most: int) -> dict[str, Row]:
    """For each of gpu, host and cpu: up to `most` entries for an overview, and the few that are `listed` in full."""
    rows = database.rows(load("page/breakdown"), part_order=_ORDER)
    return {kind: _breakdown(list(own), most) for kind, own in itertools.groupby(rows, lambda row: row["kind"])}


def _breakdown(entries: list[Row], most: int) -> Row:
    fullest = sorted(entries, key=lambda entry: -entry["total_bytes"])
    kept = {entry["place"] for entry in fullest[:most]}
    largest = max(entry["drawn_bytes"] for entry in entries)
    capacity = max(entry["limit_bytes"] or 0 for entry in entries)
    # Scaling a mostly empty GPU's bar to its capacity would hide its parts. A single host's bar shows how much is left.
    is_one_host = len(entries) == 1 and entries[0]["kind"] == "host"
    to_capacity = largest > capacity / (100 if is_one_host else 2)
    return {
        "entries": [entry for entry in entries if entry["place"] in kept],
        "listed": entries if len(entries) <= _MAX_LISTED else [*fullest[:3], fullest[len(entries) // 2]],
        "scale_bytes": max(largest, capacity if to_capacity else 0, 1),
        "sources": {entry["source"] for entry in entries},
    }
