"""Phrases and subjects for findings about allocation sites."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from memtrace_analysis.findings import Finding, Row, Subject
from memtrace_analysis.text import units, words


def made_by(site: Row) -> str:
    """Such as `aten::mm at train.py:41`, or as much of that as is known."""
    return " at ".join(filter(None, [site.get("op"), words.where(site)])) or "an unknown line"


def holding(site: Row) -> str:
    """Such as `8 MiB in 2 blocks from aten::mm at train.py:41`."""
    blocks = f" in {units.count(site['blocks'], 'block')}" if site["blocks"] else ""
    return f"{units.format_size(site['bytes'])}{blocks} from {made_by(site)}"


def rows_under(label: str, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    for index, text in enumerate(texts):
        yield "" if index else label, text


def subjects_of(rows: Iterable[Row]) -> list[Subject]:
    return [
        Subject(row["process_id"], row.get("device"), site) for row in rows for site in row.get("site_ids") or [None]
    ]


def subject_and_verb(rows: list[Row], one: str, many: str) -> str:
    """Such as `Ranks 0-3 hold`."""
    return f"{words.capitalised(words.whose(rows))} {words.either(words.actors(rows), one, many)}"


def quoted(rows: list[Row]) -> str:
    """The subject of a sentence that has the first row's figures."""
    return "It" if len(words.actors(rows)) <= 1 else words.capitalised(words.whose(rows[:1]))


def amount_on(rows: list[Row], column: str) -> str:
    """Such as `8 MiB on cuda:0`, or `8 MiB each on their GPUs`."""
    each = " each" if len(words.actors(rows)) > 1 else ""
    return f"{words.size_range(row[column] for row in rows)}{each} on {place(rows)}"


def place(rows: list[Row]) -> str:
    devices = sorted({row["device"] for row in rows})
    if len(devices) > 1 and len(words.actors(rows)) > 1 and all(name.startswith("cuda") for name in devices):
        return "their GPUs"
    return words.listed({"cpu": "the CPU", "pinned": "pinned host memory"}.get(name, name) for name in devices)


def on_rank(question: str, row: Row) -> str:
    if row["rank"] is None:
        return f"{question} on pid {row['process_pid']}" if row.get("process_pid") else question
    return f"{question} on rank {row['rank']}"


def finding(rows: list[Row], sql: str, column: str, question: str, **rest: Any) -> Finding:
    """`rows` has one for each process and device. The finding quotes the first, and takes its bytes from `column`."""
    worst = rows[0]
    located: dict[str, Any] = {name: worst.get(name) for name in ("device", "file", "line")}
    usual = {"subjects": subjects_of(rows), "question": on_rank(question, worst), **located}
    return Finding(ranks=words.ranks_of(rows), bytes=worst[column], evidence_sql=sql, **usual | rest)
