"""What changed between two runs: each rank's peak, and its holders by site, module and category."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.comparison import keepers, wording
from memtrace_analysis.comparison.lines import Line, match_lines
from memtrace_analysis.comparison.pairs import paired_peaks
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.explained import Explained
from memtrace_analysis.questions.filters import LARGEST, checked
from memtrace_analysis.result import Row
from memtrace_analysis.text.sections import sentences

GROUPINGS = ("site", "line", "op", "module", "category")
_TEXT, _NUMBER = pa.string(), pa.int64()
_PAIRS = pa.schema(
    dict.fromkeys(("pair", "rank", "a_process_id", "b_process_id"), _NUMBER)
    | dict.fromkeys(("device", "a_device", "b_device"), _TEXT)
)
_MOVES = pa.schema({"a_file": _TEXT, "a_line": _NUMBER, "b_file": _TEXT, "b_line": _NUMBER})


@dataclass(frozen=True)
class Difference(Explained):
    peaks: list[Row]
    grouped: dict[str, list[Row]]  # the rows again, for each of line, module and category
    keepers: list[Row] = field(default_factory=list)  # empty unless both runs have a census

    def to_json(self) -> dict[str, Any]:
        peaks = [
            {name: row[name] for name in ("rank", "device", "a_bytes", "b_bytes", "change_bytes")} for row in self.peaks
        ]
        groups = {
            f"by_{name}": [
                {key: row[key] for key in ("rank", "device", name, "a_bytes", "b_bytes", "change_bytes")}
                for row in self.grouped[name]
            ]
            for name in ("module", "category")
        }
        groups["by_keeper"] = self.keepers
        return {"reading": self.reading, "peaks": peaks, "rows": self.rows.to_pylist(), **groups, "notes": self.notes}


def diff(a: Database, b: Database, group_by: str | None = None, **filters: Any) -> Difference:
    """From run `a` to run `b`. The filters are `limit` (rows for each rank and device), `ranks` and `devices`."""
    if group_by not in (None, *GROUPINGS):
        raise MemtraceError(f"There is no grouping {group_by!r}. Choose from: {', '.join(GROUPINGS)}.")
    filters = checked(filters)
    peaks = _selected(paired_peaks(a, b), filters)
    moves = match_lines(_lines(a), _lines(b))
    sql = load("comparison/diff")
    moved = [dict(zip(_MOVES.names, (x.file, x.line, y.file, y.line), strict=True)) for x, y in moves.items()]
    both = {name: database.table(load("comparison/holders")) for name, database in (("a", a), ("b", b))}
    both |= {"pairs": pa.Table.from_pylist(peaks, _PAIRS), "moves": pa.Table.from_pylist(moved, _MOVES)}
    tables = {
        grouping: b.table(sql, grouping=grouping, most=filters.get("limit", LARGEST), **both)
        for grouping in dict.fromkeys([group_by or "site", "category", "module", "line"])
    }
    grouped = {name: table.to_pylist() for name, table in tables.items()}
    shown = (
        {group_by: grouped[group_by]} if group_by else {name: grouped[name] for name in ("category", "module", "site")}
    )
    outside = [database.rows(load("comparison/outside"))[0] for database in (a, b)]
    sections = wording.sections(peaks, shown, grouped["line"], outside, filters.get("limit"))
    kept, by_keeper = keepers.changes(a, b, peaks, both["pairs"], filters.get("limit"))
    sections += [] if group_by else by_keeper
    shared = [note for note in a.notes if note in b.notes]
    caveats = shared + [
        f"In {name}: {note}" for name, run in (("A", a), ("B", b)) for note in run.notes if note not in shared
    ]
    caveats += wording.moved(moves)
    return Difference(
        rows=tables[group_by or "site"],
        notes=[*sentences(sections), *caveats],
        reading=f"From A ({a.run.path}) to B ({b.run.path}), each rank at its own peak",
        sql=sql,
        sections=sections,
        caveats=caveats,
        peaks=peaks,
        grouped=grouped,
        keepers=kept,
    )


def _selected(peaks: list[Row], filters: dict[str, Any]) -> list[Row]:
    ranks, devices = filters.get("ranks"), filters.get("devices")
    selected = [
        row
        for row in peaks
        if (not ranks or row["rank"] in ranks) and (not devices or {row["device"], row["device"][:4]} & set(devices))
    ]
    if not selected:
        there = ", ".join(f"rank {row['rank']} on {row['device']}" for row in peaks[:8]) + ", ..." * (len(peaks) > 8)
        raise MemtraceError(
            f"Neither run allocated on such a rank and device. They have: {there}."
            if peaks
            else "Neither run recorded an allocation, so there is nothing to compare."
        )
    return selected


def _lines(database: Database) -> list[Line]:
    rows = database.rows(load("comparison/lines"))
    return [Line(ops=frozenset(row.pop("ops")), modules=frozenset(row.pop("modules")), **row) for row in rows]
