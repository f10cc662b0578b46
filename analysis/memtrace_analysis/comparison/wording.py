"""A difference between two runs, for people."""

from memtrace_analysis.comparison.lines import Line
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

USUAL_ROWS = 8
_MOST_DETAILED = 2
_OUTSIDE = {
    "contexts": "CUDA contexts",
    "strays": "stray contexts",
    "context_bytes": "memory in contexts",
    "library_bytes": "memory in libraries",
    "pss_bytes": "the largest process's host RAM",
    "failures": "failed allocations",
}
FIGURES: layout.Cells = {"change": lambda row: layout.signed(row["change_bytes"]), "A": "a_bytes", "B": "b_bytes"}


def sections(
    peaks: list[Row], grouped: dict[str, list[Row]], lines: list[Row], outside: list[Row], limit: int | None
) -> list[Section]:
    rows = [row | {"process_id": row["rank"], "kind": row["device"][:4]} for row in peaks]
    alike = layout.merged(rows, ["kind"], ["a_bytes", "b_bytes", "change_bytes"], always=True)
    cells: layout.Cells = {"rank": layout.who, "device": layout.devices, **FIGURES, "by": percent}
    overview = layout.table("Peak allocated", alike, cells)
    overview.lines += _outside(*outside)
    changed = {(row["rank"], row["device"]) for rows in grouped.values() for row in rows}
    detailed = [peak for peak in alike if (peak["rank"], peak["device"]) in changed]
    detailed.sort(key=lambda peak: (peak["kind"] != "cuda", -abs(peak["change_bytes"])))
    if not detailed:
        overview.lines.insert(0, "The same sites hold the same bytes at every peak.")
    elif culprits := _own(lines, detailed[0])[:3]:
        named = ", ".join(f"{layout.where(row) or 'no line'} {layout.signed(row['change_bytes'])}" for row in culprits)
        overview.lines.insert(0, f"The lines that changed most: {named}.")
    if detailed and len(phases := {detailed[0]["a_phase"], detailed[0]["b_phase"]}) == 2 and None not in phases:
        overview.lines.append(
            "The peak moved from the {a_phase} phase in A to the {b_phase} phase in B.".format(**detailed[0])
        )
    if len(detailed) > _MOST_DETAILED:
        overview.lines.append("The largest changes follow. --rank and --device choose others.")
    details = [
        _details(peak, grouping, _own(rows, peak), limit or USUAL_ROWS)
        for peak in detailed[:_MOST_DETAILED]
        for grouping, rows in grouped.items()
    ]
    return [overview, *(section for section in details if section)]


def percent(row: layout.Row) -> str:
    if row["a_bytes"] is None or row["b_bytes"] is None:
        return f"only in {'B' if row['a_bytes'] is None else 'A'}"
    return f"{100 * row['change_bytes'] / row['a_bytes']:+,.1f}%" if row["a_bytes"] and row["change_bytes"] else ""


def moved(moves: dict[Line, Line]) -> list[str]:
    number = sum(old.line != new.line for old, new in moves.items())
    return (
        [f"{count(number, 'line')} moved between the runs; they were matched by function, op and order."]
        if number
        else []
    )


def _own(rows: list[Row], peak: layout.Row) -> list[Row]:
    return [row for row in rows if (row["rank"], row["device"]) == (peak["rank"], peak["device"])]


def _details(peak: layout.Row, grouping: str, rows: list[Row], most: int) -> Section | None:
    if (
        not any(row[name] not in (None, "unknown") for row in rows for name in ("op", "module", "category", "file"))
        and grouping != "site"
    ):
        return None  # the traces do not know it
    cells: layout.Cells = {**FIGURES, "op": "op", "module": "module", "category": "category", "line": _line}
    return layout.table(f"{peak['device']} of {layout.whose([peak])}, by {grouping}", rows, cells, most)


def _line(row: layout.Row) -> str:
    was = f" (was {row['a_line']})" if row["a_line"] not in (None, row["line"]) else ""
    return layout.where(row) + was


def _outside(a: Row, b: Row) -> list[str]:
    changes = []
    for name, words in _OUTSIDE.items():
        old, new = a[name], b[name]
        is_size = name.endswith("bytes")
        if old is not None and new is not None and abs(new - old) > (max(old, new) // 10 if is_size else 0):
            changes.append(
                f"{words} from {format_size(old)} to {format_size(new)}" if is_size else f"{words} from {old} to {new}"
            )
    return [f"Also changed: {'; '.join(changes)}."] if changes else []
