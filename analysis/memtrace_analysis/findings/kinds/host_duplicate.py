"""The ranks of a host each hold a private copy of the same CPU tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_MIB = 1 << 20
_SHARE = "build it once in the parent process, call share_memory_() and pass it to the ranks"
_MAP = "torch.load(..., mmap=True)"


class _Usage(NamedTuple):
    least_bytes: int  # that sharing would save on one host, for it to be worth a word
    fault_bytes: float  # for it to be a fault even where RAM is plentiful
    what: str
    caveat: str
    fix: str


_USAGES = {
    "model": _Usage(
        64 * _MIB, 64 * _MIB, "the same CPU tensors", "", f"{_SHARE}; or save it once and have each rank call {_MAP}"
    ),
    "data": _Usage(
        128 * _MIB,
        256 * _MIB,
        "what look like the same CPU tensors",
        "They match in line and size. Contents are not recorded, so ignore this if each rank's are its own.",
        f"{_SHARE}; or save it once and have each rank call {_MAP}",
    ),
    "trained": _Usage(
        128 * _MIB,
        384 * _MIB,
        "the same CPU model",
        "Each rank updates its copy, so they cannot simply share one.",
        "shard the model with fully_shard, or run fewer ranks on each host with more threads each",
    ),
    "passing": _Usage(
        256 * _MIB,
        float("inf"),
        "the same CPU tensors while starting",
        "They are freed later, but the host must have room for all the copies at once.",
        "build the model under torch.device('meta'), move it with to_empty, and load its weights with " + _MAP,
    ),
}


def find(case: Case) -> Iterator[Finding]:
    least = min(usage.least_bytes for usage in _USAGES.values())
    if not case.has(f"_peaks WHERE device = 'cpu' HAVING count(*) > 1 AND sum(peak_bytes) >= {least}"):
        return
    evidence = case.evidence("host_duplicate", least_bytes=least)
    for rows, sql in evidence.grouped("usage"):
        usage = _USAGES[rows[0]["usage"]]
        if rows[0]["host_saving_bytes"] >= usage.least_bytes:
            yield _finding(rows, usage, sql)


def _finding(rows: list[Row], usage: _Usage, sql: str) -> Finding:
    worst, saving = rows[0], words.total(rows, "saving_bytes")
    ranks = sorted({rank for row in rows for rank in row["ranks"]})
    hosts = len({row["host"] for row in rows})
    room = f" of its {format_size(worst['limit_bytes'])}" if worst["limit_bytes"] else ""
    is_fault = worst["host_saving_bytes"] >= usage.fault_bytes or any(row["is_short"] for row in rows)
    loaded = worst["origin"] == "torch.load"
    lines = [row for row in rows if row["host"] == worst["host"] and row["copy_bytes"] >= worst["copy_bytes"] / 20]
    return Finding(
        kind="host_duplicate",
        severity="warning" if is_fault else "info",
        title=(
            f"{words.capitalised(words.who(ranks))} each hold {format_size(worst['host_copy_bytes'])} of {usage.what}; "
            f"one copy{f' on each of the {hosts:,} hosts' if hosts > 1 else ''} would save {format_size(saving)}"
        ),
        details=[
            f"The private copies take {format_size(worst['host_held_bytes'])} on "
            f"{'the fullest host' if hosts > 1 else 'the host'}{',' if room else ''}{room and ' out' + room}.",
            *filter(None, [usage.caveat]),
        ],
        labelled=[("Loaded by" if row["origin"] == "torch.load" else "Built by", _line(row)) for row in lines[:3]],
        ranks=ranks,
        device="cpu",
        bytes=saving,
        file=worst["file"],
        line=worst["line"],
        fix=(
            "pass mmap=True to torch.load, so that the ranks share the file's pages"
            if loaded and worst["usage"] != "trained"
            else usage.fix
        ),
        evidence_sql=sql,
        question="top allocations on cpu",
        subjects=[Subject(process_id, "cpu") for row in rows for process_id in row["process_ids"]],
    )


def _line(row: Row) -> str:
    return f"{words.where(row) or 'an unknown line'}, {format_size(row['copy_bytes'])} in each rank"
