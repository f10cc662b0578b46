"""Which variables keep tensors alive, according to the heap scans at the OOM, the peak and the end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.text import heap_scans, units
from memtrace_analysis.web.parts.places import Place

_MAX_PROCESSES = 3
_COLUMNS = ("bytes", "blocks", "path", "via", "category", "file", "line")


def for_page(database: Database, places: Sequence[Place], most: int) -> dict[str, list[Row]]:
    """The scans of each place. The page opens on the first."""
    if not places or not any("censuses" in process.files for process in database.run.processes):
        return {}
    scans = defaultdict(list)
    keys = [place.key for place in places]
    for scan in database.rows(load("page/keepers"), places=keys, processes=_MAX_PROCESSES, most=most):
        scans[scan["place"]].append(scan)
    return {key: [_listing(scan, own) for scan in own] for key, own in scans.items()}


def _listing(scan: Row, all_scans: list[Row]) -> Row:
    if scan["reason"] != "oom":
        label = "Largest" if "peak" in scan["choices"] else "Last"
    else:
        label = "Last OOM" if "end" in scan["choices"] and "failure" not in scan["choices"] else "OOM"
    is_shared = any(other["process_id"] != scan["process_id"] for other in all_scans)
    total = f"{units.format_size(scan['census_bytes'])} on {scan['device']} of {scan['member']}"
    note = f"{total}, in a heap scan taken {heap_scans.occasion(scan)}."
    return {
        "name": f"{scan['process_id']}-{scan['census_id']}",
        "label": f"{label}, {scan['member']}" if is_shared else label,
        "note": note if scan["complete"] else f"{note} {heap_scans.INCOMPLETE}",
        "bytes": scan["census_bytes"],
        "columns": _COLUMNS,
        "rows": [[row[name] for name in _COLUMNS] for row in scan["rows"]],
    }
