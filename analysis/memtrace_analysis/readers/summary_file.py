"""A process's present state, which its writer overwrites each second."""

from __future__ import annotations

import contextlib
import time

import pyarrow as pa

from memtrace_analysis.readers.processes import Process
from torch_memtrace import schema, serialization

_MAX_BYTES = 16 << 20
_PAUSES_S = (0, 0.005, 0.05)  # before each try, since a read can overlap a write


def read_summary(process: Process) -> pa.RecordBatch | None:
    """One row of schema.SUMMARY. None if there is none, or if the process went on after the last one was written."""
    for pause in _PAUSES_S if process.exit_state == "running" else _PAUSES_S[:1]:
        time.sleep(pause)
        try:
            with open(process.directory / schema.SUMMARY_FILE, "rb") as file:
                content = file.read(_MAX_BYTES)
        except OSError:
            return None
        if serialization.is_intact(content, 0, len(content)):
            with contextlib.suppress(pa.ArrowException, OSError, StopIteration):
                row = pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
                row.validate(full=True)
                if row.schema == schema.SUMMARY and len(row) == 1:
                    return row if process.exit_state == "running" or row["is_final"][0].as_py() else None
            return None
    return None
