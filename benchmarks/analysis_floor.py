"""Has DuckDB merely read a trace's events, on every core: the least that a pass over them can take."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from memtrace_analysis.readers.quick_start import block_numpy_and_pandas

block_numpy_and_pandas()  # as the commands do

import duckdb  # noqa: E402
import pyarrow as pa  # noqa: E402

from torch_memtrace import compact_events, schema  # noqa: E402


def count(paths):
    with duckdb.connect(config={"threads": 1}) as connection:
        total = 0
        for path in paths:
            stored = pa.ipc.open_stream(path.read_bytes(), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
            connection.register(
                "events", pa.RecordBatchReader.from_batches(schema.EVENTS, compact_events.decode(stored))
            )
            total += connection.execute("SELECT count(*), max(allocated) FROM events").fetchall()[0][0]
        return total


files, cores = sorted(Path(sys.argv[1]).rglob("events-*.arrows")), len(os.sched_getaffinity(0))
with ThreadPoolExecutor(cores) as pool:
    assert sum(pool.map(count, [files[start::cores] for start in range(cores)]))
