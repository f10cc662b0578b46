"""Wording that several answers share: a GPU's name, a site's columns, and memory outside tensors."""

from collections.abc import Sequence

from memtrace_analysis.text import layout
from memtrace_analysis.text.layout import Row
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

PATTERN_ROWS = 14  # with its title, its last row and its sentences, the answer then fits 24 lines
_SITE = ["op", "module", "category", "phase", "file", "line", "library"]
KEYS = {
    "site": _SITE,
    "block": [*_SITE, "block"],
    "line": ["file", "line"],
    "library_line": ["library", "library_line"],
    "module_pattern": ["pattern"],
    "shape": ["dtype", "shape"],
    "function": ["file", "function"],
    **{
        name: [name]
        for name in ("op", "module", "category", "phase", "file", "layer", "module_class", "dtype", "region")
    },
}
SITE_CELLS: layout.Cells = {
    "op": "op",
    "module": "module",
    "category": "category",
    "line": layout.where,
}


def library_line(row: Row) -> str:
    return _with_others(
        layout.where({"file": row["library_file"], "line": row["library_line"]}), row.get("library_lines")
    )


def form(row: Row) -> str:
    return f"{row['dtype'] or ''}{row['shape'] or ''}"


def cells(group_by: str, rows: Sequence[Row], total: int, is_shared: bool = False) -> layout.Cells:
    """The columns for rows of top_allocations.sql or patterns.sql."""
    first: layout.Cells = {"rank": layout.who} if is_shared else {}
    first |= {"size": "bytes"}
    code: layout.Cells = {"library line": library_line, "line": layout.where}
    if group_by in ("site", "block", "rank", "device"):
        described: layout.Cells = {"tensor": form} if group_by == "block" else {}
        return first | described | {"op": "op", "module": "module", "category": "category"} | code
    first |= {"share": lambda row: layout.share(row["bytes"], total)}
    if group_by == "pattern":
        return first | _pattern_cells(rows)
    named: dict[str, layout.Cells] = {
        "library_line": {"library line": lambda row: library_line(row) or "(no library's)"},
        "shape": {"tensor": lambda row: form(row) or "(unknown)"},
        "function": {"function": "function", "file": layout.where},
        "line": {"line": layout.where},
        "file": {"file": layout.where},
    }
    column = {"layer": "module", "module_pattern": "module"}.get(group_by, group_by)
    blank = "(no module)" if column.startswith("module") else "(none)" if column == "region" else "(unknown)"
    usual: layout.Cells = {column.replace("module_", ""): lambda row: row[column] or blank}
    return first | {"blocks": "blocks"} | named.get(group_by, usual)


def _pattern_cells(rows: Sequence[Row]) -> layout.Cells:
    def module(row: Row) -> str:
        return "" if row["is_rest"] else (row["module"] or "") + f" ×{row['modules']}" * (row["modules"] > 1)

    has_ops = all(row["op"] or not row["module"] for row in rows)
    return {
        "module": module,
        "category": lambda row: "(the rest)" if row["is_rest"] else row["category"],
        "op": lambda row: row["op"] or "" if has_ops else "",
        "library line": library_line,
        "line": lambda row: _with_others(layout.where(row), row["lines"]),
    }


def legend(rows: Sequence[Row]) -> list[str]:
    is_mixed = any((row["lines"] or 0) > 1 or (row["library_lines"] or 0) > 1 for row in rows)
    return ["A line is the one that made the most of its row, and +N counts the others."] * is_mixed


def _with_others(line: str, lines: int | None) -> str:
    return f"{line} +{lines - 1:,}" if line and lines and lines > 1 else line


def times(larger: int, smaller: int) -> str:
    return "as much as" if larger < 1.005 * smaller else f"{larger / smaller:.3g} times as much as"


def differences(title: str, rows: Sequence[Row], a: str, b: str) -> Section:
    """For rows of compare.sql."""
    columns: layout.Cells = {
        "difference": lambda row: layout.signed(row["difference_bytes"]),
        a: "a_bytes",
        b: "b_bytes",
        **{heading: how for heading, how in SITE_CELLS.items() if heading not in (a, b)},
        "phase": lambda row: "" if row["category"] else row["phase"] or "",
    }
    return layout.table(title, rows, columns, most=12)


def gpu_name(gpu: Row, users: Sequence[Row]) -> str:
    """Such as `cuda:0 (GPU 3 of node7)`: what its processes call it, and what nvidia-smi does."""
    names = "/".join(sorted({row["device"] for row in users if row["device"]}))
    index, uuid = gpu.get("gpu_index"), gpu.get("gpu_uuid")
    physical = f"GPU {index}" if index is not None else (uuid or "")[:12]
    physical += f" of {gpu['host']}" if physical and gpu.get("host") else ""
    return f"{names} ({physical})" if names and physical else names or physical or "A GPU"


def outside_tensors(gpu: Row, at_peak: bool, place: str = "") -> str:
    """`gpu` is a row of details/outside."""
    text = _outside_at_peak(gpu, at_peak, place)
    if not gpu["later_contexts"]:
        return text
    size = "" if gpu["later_context_bytes"] is None else f" of {format_size(gpu['later_context_bytes'])} in all"
    return f"{text} After the peak came {count(gpu['later_contexts'], 'more context')}{size}."


def _outside_at_peak(gpu: Row, at_peak: bool, place: str) -> str:
    reserved = gpu["reserved_bytes"]
    parts = {
        "cache": None if reserved is None else reserved - (gpu["allocated_bytes"] or 0),
        count(gpu["contexts"] or 0, "context"): gpu["context_bytes"],
        "libraries": gpu["library_bytes"],
        "other jobs": gpu["foreign_bytes"],
        "unattributed": gpu["unattributed_bytes"],
    }
    lead = f"Outside tensors{place}" if at_peak else "Outside tensors, at the GPU's peak"
    known = layout.amounts(parts)
    if gpu["used_bytes"] is None and gpu["context_bytes"] is None:
        contexts = count(gpu["contexts"], "context") if gpu["contexts"] else "contexts"
        return f"{lead}: {known + '; ' if known else ''}the size of {contexts} and libraries is unknown without NVML."
    capacity = f" The GPU has {format_size(gpu['total_bytes'])}." if gpu["total_bytes"] else ""
    if gpu["unmapped_bytes"]:
        capacity += f" {format_size(gpu['unmapped_bytes'])} of a MemPool was unmapped then, and so was not on the GPU."
    return f"{lead}: {format_size(sum(size or 0 for size in parts.values()))} ({known or 'nothing'}).{capacity}"
