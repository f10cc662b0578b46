"""What changed between two runs: each rank's peak, and what is live there by call site, module and category."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from memtrace_analysis.comparison import sections
from memtrace_analysis.comparison.lines import Line, match_lines
from memtrace_analysis.comparison.pairs import is_selected, paired_peaks
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.explained import Explained
from memtrace_analysis.questions.filters import checked
from memtrace_analysis.result import Row
from memtrace_analysis.text.sections import Section, sentences
from memtrace_analysis.text.units import count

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
    grouped: dict[str, list[Row]]  # the changes by module, by category and by keeper

    def to_json(self) -> dict[str, Any]:
        def only(rows: list[Row], *names: str) -> list[Row]:
            keys = ("rank", "device", *names, "a_bytes", "b_bytes", "change_bytes")
            return [{key: row[key] for key in keys} for row in rows]

        return {
            "reading": self.reading,
            "peaks": only(self.peaks),
            "rows": self.rows.to_pylist(),
            "by_module": only(self.grouped["module"], "module"),
            "by_category": only(self.grouped["category"], "category"),
            "by_keeper": self.grouped["keeper"],
            "notes": self.notes,
        }


def diff(a: Database, b: Database, group_by: str | None = None, **filters: Any) -> Difference:
    """From run `a` to run `b`. The filters are `limit` (rows for each rank and device), `ranks` and `devices`."""
    if group_by not in (None, *GROUPINGS):
        raise MemtraceError(f"There is no grouping {group_by!r}. Choose from: {', '.join(GROUPINGS)}.")
    filters = checked(filters)
    peaks = _selected(paired_peaks(a, b), filters)
    moves = match_lines(_lines(a), _lines(b))
    moved = [dict(zip(_MOVES.names, (x.file, x.line, y.file, y.line), strict=True)) for x, y in moves.items()]
    sql, limit, pairs = load("comparison/diff"), filters.get("limit"), pa.Table.from_pylist(peaks, _PAIRS)
    given = {"pairs": pairs, "moves": pa.Table.from_pylist(moved, _MOVES), **_in_both(a, b, "holders")}
    main = group_by or "site"
    tables = {
        grouping: b.table(sql, grouping=grouping, **given)
        for grouping in dict.fromkeys([main, "category", "module", "line"])
    }
    grouped = {name: table.to_pylist() for name, table in tables.items()}
    chosen = {name: grouped[name] for name in ([group_by] if group_by else ["category", "module", "site"])}
    other_memory = [database.rows(load("comparison/other_memory"))[0] for database in (a, b)]
    shown = sections.of_peaks(peaks, chosen, grouped["line"], other_memory, limit)
    grouped["keeper"], keeper_section = _keepers(a, b, peaks, pairs, limit)
    if keeper_section and not group_by:
        shown.append(keeper_section)
    shared = [note for note in a.notes if note in b.notes]
    footnotes = shared + [
        f"In {name}: {note}" for name, run in (("A", a), ("B", b)) for note in run.notes if note not in shared
    ]
    if number := sum(old.line != new.line for old, new in moves.items()):
        footnotes.append(f"{count(number, 'source line')} moved between the runs, matched by function, op and order.")
    return Difference(
        rows=pa.Table.from_pylist(_first(grouped[main], limit), tables[main].schema),
        notes=[*sentences(shown), *footnotes],
        reading=f"From A ({a.run.path}) to B ({b.run.path}), each rank at its own peak",
        sql=sql,
        sections=shown,
        footnotes=footnotes,
        peaks=peaks,
        grouped={name: _first(rows, limit) for name, rows in grouped.items()},
    )


def _first(rows: list[Row], limit: int | None) -> list[Row]:
    """For each rank and device."""
    turns: dict[tuple[Any, ...], Iterator[int]] = defaultdict(itertools.count)
    return [row for row in rows if not limit or next(turns[row["rank"], row["device"]]) < limit]


def _in_both(a: Database, b: Database, query: str) -> dict[str, pa.Table]:
    return {"a": a.table(load(f"comparison/{query}")), "b": b.table(load(f"comparison/{query}"))}


def _keepers(
    a: Database, b: Database, peaks: list[Row], pairs: pa.Table, limit: int | None
) -> tuple[list[Row], Section | None]:
    """Every change, and a table for the rank and device with the largest. Both runs need a heap scan."""
    if not all(any("censuses" in process.files for process in each.run.processes) for each in (a, b)):
        return [], None
    kept = _in_both(a, b, "kept")
    rows = b.rows(load("comparison/keepers"), pairs=pairs, **kept)
    if not rows:
        return [], None
    largest = min(rows, key=lambda row: not row["device"].startswith("cuda"))
    peak = next(peak for peak in peaks if (peak["rank"], peak["device"]) == (largest["rank"], largest["device"]))
    scans = {(side, row["process_id"], row["device"]): row for side in "ab" for row in kept[side].to_pylist()}
    in_a, in_b = (scans[side, peak[f"{side}_process_id"], peak[f"{side}_device"]] for side in "ab")
    return rows, sections.of_keepers(peak, rows, in_a, in_b, limit)


def _selected(peaks: list[Row], filters: dict[str, Any]) -> list[Row]:
    ranks, devices = filters.get("ranks"), filters.get("devices", [])
    selected = [row for row in peaks if (not ranks or row["rank"] in ranks) and is_selected(row["device"], devices)]
    if not peaks:
        raise MemtraceError("Neither run recorded an allocation, so there is nothing to compare.")
    if not selected:
        there = ", ".join(f"rank {row['rank']} on {row['device']}" for row in peaks[:8])
        more = ", ..." if len(peaks) > 8 else ""
        raise MemtraceError(f"Neither run allocated on such a rank and device. They have: {there}{more}.")
    return selected


def _lines(database: Database) -> list[Line]:
    rows = database.rows(load("comparison/lines"))
    return [Line(ops=frozenset(row.pop("ops")), modules=frozenset(row.pop("modules")), **row) for row in rows]
