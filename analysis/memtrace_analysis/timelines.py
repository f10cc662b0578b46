"""Timelines at any resolution, for any stretch of a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from memtrace_analysis import sqltext
from memtrace_analysis.database import Database
from memtrace_analysis.relations.summarised import event_files, scan
from memtrace_analysis.summaries.scan import Scan


def timeline(
    database: Database,
    start_ns: int | None = None,
    end_ns: int | None = None,
    *,
    points: int = 500,
    process_ids: Sequence[int] | None = None,
    device: str | None = None,
) -> pa.Table:
    """Each process's level on each device, at the peak of each of `points` equal buckets of time.

    A bucket with no event has no row. Bucket -1 holds the level at which the range begins.
    """
    axes = _axes(database, start_ns, end_ns, points, process_ids, device)
    return peak_points(database, axes).drop_columns("ordinal")


def timeline_by_category(
    database: Database,
    start_ns: int | None = None,
    end_ns: int | None = None,
    *,
    points: int = 500,
    process_ids: Sequence[int] | None = None,
    device: str | None = None,
) -> pa.Table:
    """The points of `timeline`, each divided among the categories."""
    axes = _axes(database, start_ns, end_ns, points, process_ids, device)
    return divide_points(database, axes, peak_points(database, axes))


def divide_points(database: Database, axes: pa.Table, points: pa.Table) -> pa.Table:
    """Divide among the categories any points that are in the form of peak_points, each inside its bucket."""
    database.register(axes=axes)
    inputs = {
        "axes": axes,
        "points": points.select(["process_id", "ordinal", "bucket", "seq"]),
        "site_categories": database.table("SELECT process_id, site_id, category AS implied FROM _sites ORDER BY ALL"),
    }
    long_lived, files = _query(database, "long_lived"), event_files(database.run)
    in_range = [files[file_id] for file_id in _query(database, "files")["file_id"].to_pylist()]
    changes = [
        scan(database, ["timeline/changes"], in_range, long_lived=long_lived.slice(0, 0), **inputs),
        Scan(("timeline/changes",), (), {"long_lived": long_lived, **inputs})(),
    ]
    database.register(points=points, changes=pa.concat_tables(tables["changes"] for tables in changes))
    return _query(database, "stack")


def _axes(
    database: Database,
    start_ns: int | None,
    end_ns: int | None,
    points: int,
    process_ids: Sequence[int] | None,
    device: str | None,
) -> pa.Table:
    (stretch,) = _query(database, "range", start_ns=start_ns, end_ns=end_ns).to_pylist()
    width_ns = max(stretch["end_ns"] - stretch["start_ns"], 0) // max(points, 1) + 1
    chosen = None if process_ids is None else list(process_ids)
    return _query(database, "axes", width_ns=width_ns, process_ids=chosen, device=device, **stretch)


def peak_points(database: Database, axes: pa.Table) -> pa.Table:
    """The peak of each bucket. `axes` is ordered by process, in the form of queries/summary/timeline/axes.sql."""
    database.register(axes=axes)
    coarse = [row["file_id"] for row in _query(database, "files").to_pylist() if row["coarse"]]
    files = event_files(database.run)
    finer = scan(database, ["timeline/intervals"], [files[file_id] for file_id in coarse], axes=axes)
    database.register(fine_intervals=finer["intervals"])
    return _query(database, "points", scanned=coarse)


def _query(database: Database, name: str, **parameters: Any) -> pa.Table:
    return database.table(sqltext.load(f"summary/timeline/{name}"), **parameters)
