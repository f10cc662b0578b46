"""Stores events as the probe does, one row at a time, from the description in docs/trace-format.md."""

from collections import Counter

import pyarrow as pa

from torch_memtrace import schema, serialization
from torch_memtrace.compact_events import COMPACT_EVENTS, PATTERN
from torch_memtrace.schema import Kind

SIGNS = {Kind.ALLOC: 1, Kind.FREE: -1, Kind.FREE_DEFERRED: -1}
OF_BLOCK = ("bytes", "requested_bytes", "address")


def encode(rows):
    """The distinct patterns of a file's rows, and each row's pattern and ticks."""
    patterns, numbers, ticks = {}, [], []
    previous, allocated, reserved, allocations = Counter(), Counter(), Counter(), {}
    for index, row in enumerate(rows):
        if row["kind"] == Kind.ALLOC:
            allocations[row["allocation_id"]] = index
        origin = allocations.get(row["allocation_id"], index)
        if (
            any(rows[origin][name] != row[name] for name in OF_BLOCK)
            or row["seq"] - rows[origin]["seq"] != index - origin
        ):
            origin = index
        elapsed, device = row["ts_ns"] - previous["ts_ns"], row["device"]
        ticks.append(elapsed // 256 if 0 <= elapsed < 256 << 24 else 0)
        pattern = row | dict.fromkeys(OF_BLOCK if origin != index else (), 0)
        pattern |= {
            "back": index - origin,
            "age_seq": rows[origin]["seq"] - row["allocation_id"],
            "age_ns": rows[origin]["ts_ns"] - row["allocated_ns"],
            "age_steps": rows[origin]["step"] - row["allocated_step"],
            "extra_seq": row["seq"] - previous["seq"] - 1,
            "extra_ns": elapsed - 256 * ticks[-1],
            "extra_step": row["step"] - previous["step"],
            "extra_allocated": row["allocated"] - allocated[device] - SIGNS.get(row["kind"], 0) * row["bytes"],
            "extra_reserved": row["reserved"] - reserved[device],
        }
        numbers.append(patterns.setdefault(tuple(pattern[field.name] for field in PATTERN), len(patterns)))
        previous, allocated[device], reserved[device] = row, row["allocated"], row["reserved"]
    return pa.array(list(patterns), PATTERN), numbers, ticks


def write(directory, number, patterns, numbers, ticks, batch_rows):
    """An event file, in which each batch lists the patterns that it is the first to use."""
    import numpy as np

    numbers, ticks = np.asarray(numbers), np.asarray(ticks)
    columns = [(np.diff(numbers, prepend=-1) - 1).astype("i4"), (ticks >> 8).astype("u2"), ticks.astype("u1")]
    listed = 0
    path = directory / schema.file_name("events", number)
    with path.open("wb") as file:
        for start in range(0, len(numbers), batch_rows):
            own = [column[start : start + batch_rows] for column in columns]
            new = patterns[listed : max(listed, numbers[start : start + batch_rows].max() + 1)]
            lists = pa.ListArray.from_arrays(np.append(0, np.full(len(own[0]), len(new))).astype("i4"), new)
            file.write(serialization.serialize(pa.record_batch([*own, lists], COMPACT_EVENTS), not start))
            listed += len(new)
    return path
