"""The keepers that grew or shrank between two runs."""

from __future__ import annotations

import pyarrow as pa

from memtrace_analysis.comparison import wording
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.questions.filters import LARGEST
from memtrace_analysis.result import Row
from memtrace_analysis.text import censuses, layout
from memtrace_analysis.text.sections import Section


def changes(
    a: Database, b: Database, peaks: list[Row], pairs: pa.Table, limit: int | None
) -> tuple[list[Row], list[Section]]:
    """Every change, and a table for the rank and device with the largest. Both are empty without two censuses."""
    if not all(any("censuses" in process.files for process in each.run.processes) for each in (a, b)):
        return [], []
    kept = {name: database.table(load("comparison/kept")) for name, database in (("a", a), ("b", b))}
    rows = b.rows(load("comparison/keepers"), pairs=pairs, most=limit or LARGEST, **kept)
    if not rows:
        return [], []
    largest = min(rows, key=lambda row: not row["device"].startswith("cuda"))
    place = largest["rank"], largest["device"]
    peak = next(peak for peak in peaks if (peak["rank"], peak["device"]) == place)
    own = [row for row in rows if (row["rank"], row["device"]) == place]
    title = f"{peak['device']} of {layout.whose([peak])}, by keeper"
    section = layout.table(title, own, {**wording.FIGURES, "kept by": censuses.keeper}, limit or wording.USUAL_ROWS)
    section.lines += _about(*(_census(kept[side], peak[f"{side}_process_id"], peak[f"{side}_device"]) for side in "ab"))
    return rows, [section]


def _census(kept: pa.Table, process_id: int, device: str) -> Row:
    rows: list[Row] = kept.to_pylist()
    return next(row for row in rows if (row["process_id"], row["device"]) == (process_id, device))


def _about(a: Row, b: Row) -> list[str]:
    lines = [f"These are censuses, not peaks. A's was taken {censuses.occasion(a)}; B's {censuses.occasion(b)}."]
    if a["reason"] != b["reason"]:
        lines.append("The occasions differ, so a variable that lives for only part of a run can show as a change.")
    return lines + [f"In {name}: {censuses.INCOMPLETE}" for name, each in (("A", a), ("B", b)) if not each["complete"]]
