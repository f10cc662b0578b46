"""What keeps a place's memory alive, in the few censuses that matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.text import censuses, units
from memtrace_analysis.web.parts.places import Place

_MOST_PROCESSES = 3
# The order of a row's fields in the page; static/keepers.js names them again.
_FIELDS = ("bytes", "path", "via", "category", "file", "line", "blocks")


def for_page(database: Database, places: Sequence[Place], most: int) -> dict[str, list[dict[str, Any]]]:
    """By place, the one to show first coming first."""
    if not places or not any("censuses" in process.files for process in database.run.processes):
        return {}
    offered = defaultdict(list)
    keys = [place.key for place in places]
    for census in database.rows(load("page/keepers"), places=keys, processes=_MOST_PROCESSES, most=most):
        offered[census["place"]].append(census)
    return {
        key: [_listing(census, is_shared=len({each["process_id"] for each in own}) > 1) for census in own]
        for key, own in offered.items()
    }


def _listing(census: Row, *, is_shared: bool) -> dict[str, Any]:
    label = "OOM" if census["reason"] == "oom" else "Fullest" if "peak" in census["choices"] else "Last"
    label = (
        "Last OOM" if label == "OOM" and "failure" not in census["choices"] and "end" in census["choices"] else label
    )
    note = (
        f"{units.format_size(census['census_bytes'])} on {census['device']} of {census['member']}, "
        f"in a census taken {censuses.occasion(census)}."
    )
    return {
        "name": f"{census['process_id']}-{census['census_id']}",
        "label": f"{label}, {census['member']}" if is_shared else label,
        "note": note if census["complete"] else f"{note} {censuses.INCOMPLETE}",
        "bytes": census["census_bytes"],
        "rows": [[row[field] for field in _FIELDS] for row in census["kept"] or []],
    }
