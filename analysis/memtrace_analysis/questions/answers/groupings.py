"""The values of `group_by`: the parameters that each gives top_allocations.sql, and the columns of its table."""

from collections.abc import Sequence
from typing import Any

from memtrace_analysis.questions.filters import LARGEST
from memtrace_analysis.text import layout
from memtrace_analysis.text.layout import Row

_PATTERN_ROWS = 14  # with its title, its last row and its sentences, the answer then fits 24 lines
_OTHER_ROWS = 20
_FEW_VALUES = ("category", "phase", "dtype", "layer")  # so all of their rows are listed
_SITE = ["op", "module", "category", "phase", "file", "line", "library"]
_KEYS = dict.fromkeys(("pattern", "site", "rank", "device"), _SITE) | {
    "block": [*_SITE, "block"],
    "line": ["file", "line"],
    "library_line": ["library", "library_line"],
    "shape": ["dtype", "shape"],
    "function": ["file", "function"],
    "named_module": ["module"],
}


def keys(group_by: str) -> list[str]:
    """What the macro `_key` keeps."""
    return _KEYS.get(group_by, [group_by])


def parameters(group_by: str, filters: Row) -> dict[str, Any]:
    usual = _PATTERN_ROWS if group_by == "pattern" else _OTHER_ROWS
    return {
        "keys": keys(group_by),
        "by_pattern": group_by == "pattern",
        "usual": usual,
        "most": filters.get("limit", LARGEST if "min_bytes" in filters or group_by in _FEW_VALUES else usual),
        "per_rank": group_by == "rank",
        "per_cpu_rank": "limit" not in filters,
    }


def cells(group_by: str, rows: Sequence[Row], total: int) -> layout.Cells:
    code = layout.columns({"library line": library_line}, "line")
    if "op" in keys(group_by) and group_by not in ("op", "pattern"):
        described: layout.Cells = {"tensor": tensor} if group_by == "block" else {}
        return layout.columns("bytes", described, "op", "module", "category", code)
    first = layout.columns("bytes", {"share": lambda row: layout.share(row["bytes"], total)})
    if group_by == "pattern":
        op: layout.Cells = {"op": "op"} if all(row["op"] or not row["module"] for row in rows) else {}
        category: layout.Cells = {"category": lambda row: "(the rest)" if row["is_rest"] else row["category"]}
        return first | {"module": _pattern} | category | op | code
    column = "module" if group_by in ("layer", "module_pattern", "named_module", "model") else group_by
    blank = {"module": "(no module)", "module_class": "(no module)", "region": "(none)"}.get(column, "(unknown)")
    special: dict[str, layout.Cells] = {
        "library_line": {"library line": lambda row: library_line(row) or layout.where(row) or "(not in a library)"},
        "shape": {"tensor": lambda row: tensor(row) or blank},
        "function": {"function": "function", "file": layout.where},
        "line": {"line": layout.where},
        "file": {"file": layout.where},
    }
    usual: layout.Cells = {column.removeprefix("module_"): lambda row: row[column] or blank}
    return layout.columns(first, "blocks", special.get(group_by, usual))


def library_line(row: Row) -> str:
    return layout.line({"file": row["library_file"], "line": row["library_line"], "lines": row.get("library_lines")})


def tensor(row: Row) -> str:
    return f"{row['dtype'] or ''}{row['shape'] or ''}"


def _pattern(row: Row) -> str:
    return f"{row['module']} ×{row['modules']}" if (row["modules"] or 0) > 1 else row["module"] or ""
