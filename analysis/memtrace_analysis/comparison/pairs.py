"""Which process and device of one run stands against which of another."""

from __future__ import annotations

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row


def _rank_and_device(row: Row) -> tuple[int, str]:
    return row["rank"], row["device"]


def _rank_and_kind_of_device(row: Row) -> tuple[int, str]:
    return row["rank"], row["device"].partition(":")[0]


def paired_peaks(a: Database, b: Database) -> list[Row]:
    """By rank and device. A rank that moved to another GPU, or a lone process with a new rank, is still paired."""
    old, new = (database.run.named(database.rows(load("comparison/peaks"))) for database in (a, b))
    pairs: list[tuple[Row | None, Row | None]] = []
    for key in (_rank_and_device, _rank_and_kind_of_device):
        waiting = {key(row): row for row in old}
        pairs += [(waiting.pop(key(row)), row) for row in new if key(row) in waiting]
        taken = {id(row) for pair in pairs for row in pair}
        old, new = ([row for row in rows if id(row) not in taken] for rows in (old, new))
    if not pairs and old and new:
        first, second = (max(rows, key=lambda row: row["bytes"]) for rows in (old, new))
        pairs.append((old.pop(old.index(first)), new.pop(new.index(second))))
    pairs += [(row, None) for row in old] + [(None, row) for row in new]
    rows = [_pair(number, first or {}, second or {}) for number, (first, second) in enumerate(pairs)]
    return sorted(
        rows, key=lambda row: (not row["device"].startswith("cuda"), row["rank"] is None, row["rank"], row["device"])
    )


def _pair(number: int, a: Row, b: Row) -> Row:
    sides = {
        f"{side}_{name}": row.get(name)
        for side, row in (("a", a), ("b", b))
        for name in ("process_id", "device", "bytes", "phase")
    }
    return {
        "pair": number,
        "rank": (b or a)["rank"],
        "device": (b or a)["device"],
        **sides,
        **{key: (b or a)[key] for key in ("process_name", "process_pid") if key in (b or a)},
        "does_work": bool(a.get("does_work") or b.get("does_work")),
        "change_bytes": b.get("bytes", 0) - a.get("bytes", 0),
    }
