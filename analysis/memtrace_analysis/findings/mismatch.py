"""What a collective_mismatch finding shares with the page, which shows its calls side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memtrace_analysis.findings.finding import Finding
from memtrace_analysis.result import Row


class ReportedCall(NamedTuple):
    """One rank's part in a call."""

    process_id: int
    call_id: int | None  # None if it never made the call
    group_name: str
    seq: int | None  # None for a send or a receive


@dataclass(frozen=True, kw_only=True)
class Mismatch(Finding):
    calls: Sequence[ReportedCall]
    is_about_order: bool  # whether the fault is in the order of several calls, and not in one


def name_group(row: Row) -> str:
    if row["description"] == "default_pg":
        return "the default process group"
    description = "" if row["description"] in (None, "undefined") else f" ({row['description']})"
    return f"process group {row['group_name']}{description}"
