"""Write an imported history as the directory of an ordinary process."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from memtrace_analysis.importers.categories import categorise
from memtrace_analysis.importers.event_rows import EventRows
from memtrace_analysis.importers.history import History
from memtrace_analysis.readers.writing import write_table
from torch_memtrace.schema import UNKNOWN


def write_process(history: History, directory: Path) -> dict[str, Any]:
    """Write every table but `facts`, which are returned: the rank depends on the files beside this one."""
    categorise(history)
    rows = EventRows(history, directory)
    started_ns = rows.ts_ns
    rows.write()
    calls = history.collectives
    tables = {
        "frames": history.sites.frame_rows(),
        "sites": history.sites.site_rows(),
        "ooms": rows.ooms,
        "windows": rows.windows.windows,
        "site_totals": rows.windows.site_totals,
        "groups": history.groups,
        "collectives": calls,
        "collective_ends": [{"call_id": c["call_id"], "ts_ns": c["end_ns"], "outcome": "enqueued"} for c in calls],
        "heartbeats": [{"ts_ns": rows.ts_ns, "seq": rows.seq, "step": rows.step, "dropped_events": 0}],
    }
    for table, table_rows in tables.items():
        if table_rows:
            write_table(directory, table, table_rows)
    if rows.step == UNKNOWN and history.events:
        history.missing["steps"] = "the file marks no optimizer steps, so growth from step to step cannot be judged"
    facts = history.facts | {"launch": "imported", "mode": "imported", "missing": history.missing}
    facts["exit"] = {"state": "unknown"}
    return facts if started_ns == UNKNOWN else facts | {"started_ns": started_ns}
