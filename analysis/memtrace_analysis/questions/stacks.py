"""The whole stack of each row of an answer."""

import re

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MAX_SHOWN = 30


def add(inquiry: Inquiry) -> list[Section]:
    """Give the rows a column `stack`, innermost frame first. The sections have it last, as a traceback does."""
    if "site_id" not in inquiry.result.column_names:
        inquiry.refuse("stack", because="these rows do not each come from one call site")
    inquiry.result = inquiry.table("details/stacks", answer_rows=inquiry.result)
    inquiry.sql = f"-- The column `stack` was added from the view `sites`.\n{inquiry.sql}"
    shown: dict[str, Section] = {}  # ranks that are alike have the same stacks
    for row in inquiry.result.to_pylist():
        if frames := [_frame(frame) for frame in reversed(row["stack"] or ())]:
            shown.setdefault(repr((frames, row.get("op"), row.get("module"))), Section(_title(row), chart=frames))
    if len(shown) > _MAX_SHOWN:
        inquiry.note(f"{count(len(shown) - _MAX_SHOWN, 'more stack')} are only in --format json or csv.")
    if len(inquiry.result) and not shown:
        inquiry.note("No row has a Python stack.")
    return list(shown.values())[:_MAX_SHOWN]


def _title(row: Row) -> str:
    size = row.get("bytes") or row.get("requested_bytes") or row.get("peak_allocated_bytes")
    what = " in ".join(filter(None, [row.get("op") or row.get("call"), row.get("module")])) or layout.where(row)
    what = ", ".join(filter(None, [format_size(size) if size else "", what]))
    is_mixed = row.get("blocks", 1) > 1 and row.get("op") is None
    return f"The stack of most of {what}" if is_mixed else f"The stack of {what}".rstrip()


def _frame(frame: Row) -> str:
    file = re.sub(r".*[/\\](?:site|dist)-packages[/\\]", "", frame["file"] or "?")
    return f"{'>' if frame['is_user'] else ' '} {file}:{frame['line'] or '?'}  {frame['function']}"
