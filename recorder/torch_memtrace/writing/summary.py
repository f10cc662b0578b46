"""The process's present state in one small file, so that watching a job costs the same however long it has run."""

import contextlib
import os
from collections import defaultdict, deque
from typing import Any

import pyarrow as pa

from torch_memtrace import schema, serialization
from torch_memtrace.channel.totals import Totals
from torch_memtrace.common.arrow import compute
from torch_memtrace.writing.batches import Row

_CALL = ("ts_ns", "op", "site_id")
_CALL_AT = [schema.TABLES["collectives"].names.index(name) for name in _CALL]
_WINDOW = schema.TABLES["windows"].names
_HOLDERS_AT = schema.SUMMARY.names.index("holders")
_HOLDERS = schema.SUMMARY.field(_HOLDERS_AT)
_WITHOUT_HOLDERS = schema.SUMMARY.remove(_HOLDERS_AT)


class Summary:
    def __init__(self, directory: str, totals: Totals, started_ns: int) -> None:
        self.size = 0
        self._descriptor: int | None = None
        self._path, self._totals = os.path.join(directory, schema.SUMMARY_FILE), totals
        self._windows: dict[tuple[int, int], deque[Row]] = defaultdict(lambda: deque(maxlen=schema.SUMMARY_WINDOWS))
        self._open_calls: dict[int, Row] = {}
        self._seq = self._step = self._longest_step_ns = 0
        self._step_ns = self._active_ns = started_ns

    def notice_rows(self, table: str, rows: list[Row]) -> None:
        if table == "windows":
            for row in rows:
                self._windows[row[_WINDOW.index("device")], row[_WINDOW.index("at_step")]].append(row)
        elif table == "collectives":
            self._open_calls.update((row[0], row) for row in rows)
        elif table == "collective_ends":
            for row in rows:
                self._open_calls.pop(row[0], None)

    def forget_calls(self) -> None:
        self._open_calls.clear()

    def notice_progress(self, now_ns: int, seq: int, step: int) -> None:
        if step > self._step:
            # The first step includes starting up, so it says little about the next.
            earlier_ns = self._longest_step_ns * 7 // 8 if self._step > 1 else 0
            self._longest_step_ns = max((now_ns - self._step_ns) // (step - self._step), earlier_ns)
            self._step_ns = now_ns
        if (seq, step) != (self._seq, self._step):
            self._seq, self._step, self._active_ns = seq, step, now_ns

    def write(self, now_ns: int, samples: dict[str, Any], *, is_final: bool, has_allocations: bool) -> None:
        """In place, since a new file each second from every rank would load a shared file system's metadata server."""
        oldest = next(iter(self._open_calls.values()), None)
        windows = (dict(zip(_WINDOW, row, strict=True)) for rows in self._windows.values() for row in rows)
        row = samples | {
            "ts_ns": now_ns,
            "is_final": is_final,
            "step": self._step,
            "step_ns": self._step_ns,
            "longest_step_ns": self._longest_step_ns,
            "active_ns": self._active_ns,
            "open_call": oldest and {name: oldest[at] for name, at in zip(_CALL, _CALL_AT, strict=True)},
            "devices": list(self._totals.devices()) if has_allocations else [],
            "windows": [window | {"at_step": bool(window["at_step"])} for window in windows],
        }
        batch = pa.RecordBatch.from_pylist([row], _WITHOUT_HOLDERS).add_column(_HOLDERS_AT, _HOLDERS, self._holders())
        content = serialization.serialize(batch, opens_file=True)
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
        os.pwrite(self._descriptor, content, 0)
        os.ftruncate(self._descriptor, len(content))
        self.size = len(content)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    def _holders(self) -> pa.Array:
        sites, devices, sizes = map(_integers, self._totals.columns())
        count = pa.scalar(max(len(sites), 1), pa.uint64())
        held = compute("indices_nonzero", sizes)
        categories = compute("divide", held, count)
        positions = compute("subtract", held, compute("multiply", categories, count))
        columns = [compute("array_take", each, positions) for each in (devices, sites)]
        columns += [categories.view(pa.int64()), compute("array_take", sizes, held)]
        entries = pa.StructArray.from_arrays(columns, fields=list(_HOLDERS.type.value_type))
        return pa.ListArray.from_arrays(pa.array([0, len(entries)], pa.int32()), entries)


def _integers(content: bytes) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(content) // 8, [None, pa.py_buffer(content)])
