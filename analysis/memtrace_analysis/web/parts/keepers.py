"""Which variables keep tensors alive, according to the heap scans at the OOM, the peak, the end and each finding."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.text import heap_scans, layout, units
from memtrace_analysis.web.parts.places import Place

_MAX_PROCESSES = 3
_LINKED = pa.schema({"place": "string", "process_id": "int32", "census_id": "int64"})
_COLUMNS = ("bytes", "blocks", "path", "via", "category", "file", "line")


def has_scans(database: Database) -> bool:
    return any("censuses" in process.files for process in database.run.processes)


def name_of(scan: Row) -> str:
    """In the page's address."""
    return f"{scan['process_id']}-{scan['census_id']}"


def for_page(
    database: Database, places: Sequence[Place], most: int, linked: Sequence[Row] = ()
) -> dict[str, list[Row]]:
    """The scans of each place, with those that findings link to. The page opens on the first."""
    if not places or not has_scans(database):
        return {}
    by_key, wanted = {place.key: place for place in places}, pa.Table.from_pylist(list(linked), _LINKED)
    rows = database.rows(load("page/keepers"), places=list(by_key), linked=wanted, processes=_MAX_PROCESSES, most=most)
    scans = layout.grouped(rows, lambda scan: scan["place"])
    return {key: [_listing(by_key[key], scan, own) for scan in own] for key, own in scans.items()}


def _listing(place: Place, scan: Row, all_scans: list[Row]) -> Row:
    if set(scan["choices"]) == {"finding"}:
        label = f"{'OOM' if scan['reason'] == 'oom' else 'Scan'} in step {scan['step'] or 0}"
    elif scan["reason"] != "oom":
        label = "Largest" if "peak" in scan["choices"] else "Last"
    else:
        label = "Last OOM" if "end" in scan["choices"] and "failure" not in scan["choices"] else "OOM"
    is_shared = any(other["process_id"] != scan["process_id"] for other in all_scans)
    total = f"{units.format_size(scan['census_bytes'])} on {scan['device']} of {scan['member']}"
    note = f"{total}, in a heap scan taken {heap_scans.occasion(scan)}."
    return {
        "name": name_of(scan),
        "x": place.position(scan["ts_ns"]),
        "label": f"{label}, {scan['member']}" if is_shared else label,
        "note": note if scan["complete"] else f"{note} {heap_scans.INCOMPLETE}",
        "bytes": scan["census_bytes"],
        "columns": _COLUMNS,
        "rows": [[row[name] for name in _COLUMNS] for row in scan["rows"]],
    }
