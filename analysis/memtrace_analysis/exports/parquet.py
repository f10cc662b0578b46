"""One Parquet file for each public view."""

from __future__ import annotations

import itertools
from pathlib import Path

import pyarrow.parquet as pq

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.exports.output_files import new_directory


def export(database: Database, path: Path, *, force: bool) -> list[str]:
    views = public_views()
    with new_directory(path, database.run, force=force, names=[f"{view}.parquet" for view in views]) as directory:
        for view in views:
            batches = database.batches(f"SELECT * FROM {view}")
            first = next(batches)
            with pq.ParquetWriter(directory / f"{view}.parquet", first.schema, compression="zstd") as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
    return []
