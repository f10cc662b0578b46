"""The whole stack of each row of an answer."""

import re

import pyarrow as pa

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_STACK = pa.list_(pa.struct({"file": pa.string(), "line": pa.int32(), "function": pa.string(), "is_user": pa.bool_()}))
_MOST_SHOWN = 30


def add(inquiry: Inquiry) -> list[Section]:
    """Give the rows a column `stack`, innermost frame first. The sections have it last, as a traceback does."""
    rows = inquiry.result
    if "site_id" not in rows.column_names:
        inquiry.refuse("stack", because="these rows belong to no single place in the code")
    sites = inquiry.rows("details/stacks", wanted_sites=rows.select(["process_id", "site_id"]))
    stacks = {(site["process_id"], site["site_id"]): site["stack"] for site in sites}
    listed = rows.to_pylist()
    found = [stacks.get((row["process_id"], row["site_id"])) for row in listed]
    inquiry.result = rows.append_column("stack", pa.array(found, _STACK))
    inquiry.sql = f"-- The column `stack` was added from the view `sites`.\n{inquiry.sql}"
    shown: dict[str, Section] = {}  # ranks that are alike have the same stacks
    for row, stack in zip(listed, found, strict=True):
        if stack:
            frames = [_frame(frame) for frame in reversed(stack)]
            shown.setdefault(repr((frames, row.get("op"), row.get("module"))), Section(_title(row), chart=frames))
    if len(shown) > _MOST_SHOWN:
        inquiry.note(f"{count(len(shown) - _MOST_SHOWN, 'more stack')} are only in --format json or csv.")
    if listed and not shown:
        inquiry.note("No row has a Python stack.")
    return list(shown.values())[:_MOST_SHOWN]


def _title(row: Row) -> str:
    size = row.get("bytes") or row.get("requested_bytes") or row.get("peak_allocated_bytes")
    what = " in ".join(filter(None, [row.get("op") or row.get("call"), row.get("module")])) or layout.where(row)
    most = "most of " * (row.get("blocks", 1) > 1 and row.get("op") is None)
    return f"The stack of {most}{format_size(size) + ', ' if size else ''}{what}".rstrip(", ")


def _frame(frame: Row) -> str:
    file = re.sub(r".*[/\\](?:site|dist)-packages[/\\]", "", frame["file"] or "?")
    return f"{'>' if frame['is_user'] else ' '} {file}:{frame['line'] or '?'}  {frame['function']}"
