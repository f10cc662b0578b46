"""Which process and device of one run is compared with which of another."""

from __future__ import annotations

from collections.abc import Sequence

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_OF_EACH_RUN = ("process_id", "device", "bytes", "phase")


def is_selected(device: str, devices: Sequence[str]) -> bool:
    """No `devices` stands for all, and `cuda` for every GPU."""
    return not devices or device in devices or device[:4] in devices


def paired_peaks(a: Database, b: Database) -> list[Row]:
    """By rank and device. A rank that moved to another GPU, or a lone process with a new rank, is still paired."""
    old, new = (database.run.with_process_names(database.rows(load("comparison/peaks"))) for database in (a, b))
    pairs: list[tuple[Row, Row]] = []
    for length in (None, len("cuda")):  # the same device, and then the same kind of device
        waiting = {(row["rank"], row["device"][:length]): row for row in old}
        for row in list(new):
            if match := waiting.pop((row["rank"], row["device"][:length]), None):
                pairs.append((old.pop(old.index(match)), new.pop(new.index(row))))
    if not pairs and old and new:
        first, second = (max(rows, key=lambda row: row["bytes"]) for rows in (old, new))
        pairs.append((old.pop(old.index(first)), new.pop(new.index(second))))
    pairs += [(row, {}) for row in old] + [({}, row) for row in new]
    rows = [_pair(number, *pair) for number, pair in enumerate(pairs)]
    return sorted(
        rows, key=lambda row: (not row["device"].startswith("cuda"), row["rank"] is None, row["rank"], row["device"])
    )


def _pair(number: int, a: Row, b: Row) -> Row:
    """It has B's rank, device and process name, or A's where B has no peak."""
    return {
        **(b or a),
        **{f"{side}_{name}": row.get(name) for side, row in (("a", a), ("b", b)) for name in _OF_EACH_RUN},
        "pair": number,
        "does_work": bool(a.get("does_work") or b.get("does_work")),
        "change_bytes": b.get("bytes", 0) - a.get("bytes", 0),
    }
