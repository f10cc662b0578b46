"""The tables and sentences that show a difference between two runs."""

from memtrace_analysis.result import Row
from memtrace_analysis.text import heap_scans, layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_USUAL_ROWS = 8
_MAX_DETAILED = 2
_OTHER_MEMORY = {
    "contexts": "CUDA contexts",
    "extra_contexts": "CUDA contexts on another rank's GPU",
    "context_bytes": "memory in CUDA contexts",
    "library_bytes": "memory in CUDA libraries",
    "pss_bytes": "the largest process's host RAM",
    "ooms": "OOMs",
}
_FIGURES: layout.Cells = {"change": lambda row: layout.signed(row["change_bytes"]), "A": "a_bytes", "B": "b_bytes"}


def of_peaks(
    peaks: list[Row], grouped: dict[str, list[Row]], lines: list[Row], other_memory: list[Row], limit: int | None
) -> list[Section]:
    rows = [row | {"process_id": row["rank"], "kind": row["device"][:4]} for row in peaks]
    alike = layout.merged(rows, ["kind"], ["a_bytes", "b_bytes", "change_bytes"], always=True)
    cells: layout.Cells = {"rank": layout.who, "device": layout.devices, **_FIGURES, "by": percent}
    overview = layout.table("Peak allocated", alike, cells)
    overview.lines += _other_changes(*other_memory)
    changed = {(row["rank"], row["device"]) for rows in grouped.values() for row in rows}
    detailed = [peak for peak in alike if (peak["rank"], peak["device"]) in changed]
    if not detailed:
        overview.lines.insert(0, "At every peak, the same lines of code use the same memory in both runs.")
        return [overview]
    detailed.sort(key=lambda peak: (peak["kind"] != "cuda", -abs(peak["change_bytes"])))
    if most_changed := _rows_of(detailed[0], lines)[:3]:
        named = (f"{layout.where(row) or 'no line'} {layout.signed(row['change_bytes'])}" for row in most_changed)
        overview.lines.insert(0, f"The lines that changed most: {', '.join(named)}.")
    before, after = detailed[0]["a_phase"], detailed[0]["b_phase"]
    if before and after and before != after:
        overview.lines.append(f"The peak moved from the {before} phase in A to the {after} phase in B.")
    if len(detailed) > _MAX_DETAILED:
        overview.lines.append("Only the largest changes are shown below. `memtrace diff` takes --rank and --device.")
    sections = [overview]
    cells = {**_FIGURES, "op": "op", "module": "module", "category": "category", "line": _line}
    for peak in detailed[:_MAX_DETAILED]:
        for grouping, rows in grouped.items():
            own = _rows_of(peak, rows)
            values = {row[name] for row in own for name in ("op", "module", "category", "file")}
            if grouping == "site" or values - {None, "unknown"}:  # otherwise the traces do not record it
                sections.append(_table(peak, "call site" if grouping == "site" else grouping, own, cells, limit))
    return sections


def of_keepers(peak: Row, rows: list[Row], a: Row, b: Row, limit: int | None) -> Section:
    """`a` and `b` describe the two heap scans."""
    section = _table(peak, "keeper", _rows_of(peak, rows), {**_FIGURES, "kept by": heap_scans.keeper}, limit)
    section.lines.append(
        "These are the variables that keep tensors alive, from a scan of the Python heap and not at the peak. "
        f"A was scanned {heap_scans.occasion(a)}; B {heap_scans.occasion(b)}."
    )
    if a["reason"] != b["reason"]:
        section.lines.append("The scans were at different points, so a short-lived variable can show as a change.")
    section.lines += [
        f"In {name}: {heap_scans.INCOMPLETE}" for name, scan in (("A", a), ("B", b)) if not scan["complete"]
    ]
    return section


def percent(row: layout.Row) -> str:
    if row["a_bytes"] is None or row["b_bytes"] is None:
        return f"only in {'B' if row['a_bytes'] is None else 'A'}"
    return f"{100 * row['change_bytes'] / row['a_bytes']:+,.1f}%" if row["a_bytes"] and row["change_bytes"] else ""


def _rows_of(peak: layout.Row, rows: list[Row]) -> list[Row]:
    return [row for row in rows if (row["rank"], row["device"]) == (peak["rank"], peak["device"])]


def _table(peak: layout.Row, grouping: str, rows: list[Row], cells: layout.Cells, limit: int | None) -> Section:
    """A last row adds up the rest, so that the changes add up to the whole."""
    most = limit or _USUAL_ROWS
    section = layout.table(f"{peak['device']} of {words.whose([peak])}, by {grouping}", rows[:most], cells, most)
    if rest := rows[most:]:
        change, *sizes = (sum(row[name] for row in rest) for name in ("change_bytes", "a_bytes", "b_bytes"))
        last = [layout.signed(change), *map(format_size, sizes), f"({len(rest):,} more)"]
        section.rows.append((last + [""] * len(section.columns))[: len(section.columns)])
    return section


def _line(row: layout.Row) -> str:
    was = f" (was {row['a_line']})" if row["a_line"] not in (None, row["line"]) else ""
    return layout.where(row) + was


def _other_changes(a: Row, b: Row) -> list[str]:
    changes = []
    for name, noun in _OTHER_MEMORY.items():
        old, new = a[name], b[name]
        if old is None or new is None or old == new:
            continue
        if not name.endswith("bytes"):
            changes.append(f"{noun} from {old} to {new}")
        elif abs(new - old) > max(old, new) // 10:
            changes.append(f"{noun} from {format_size(old)} to {format_size(new)}")
    return [f"Also changed: {'; '.join(changes)}."] if changes else []
