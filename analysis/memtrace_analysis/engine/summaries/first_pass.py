"""The scan that makes the summaries. It gives its queries some columns that would take SQL a join or a sort."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence

import pyarrow as pa
from pyarrow._compute import SetLookupOptions, call_function

from memtrace_analysis.engine import arrays
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.summaries.scan import ROWS, EventFile, Scan
from torch_memtrace import schema
from torch_memtrace.common.arrow import compute

_INTERVALS = 512
_TOTALS = pa.schema(map(ROWS.field, ("file_id", "process_id", "device", "ts_ns", "seq", "allocated", "reserved")))
_PLACED = pa.schema([("seq_bits", pa.int64()), ("time_bits", pa.int64()), *ROWS, ("site_phase", pa.int8())])


class FirstPass(Scan):
    """Its input is `site_phases`. Its queries also get `placed_rows`, and `event_rows`, the `events` files alone."""

    def prepare(self, loaded: dict[EventFile, list[pa.RecordBatch]]) -> tuple[Tables, Tables]:
        placed = [batch for each, rows in loaded.items() for batch in self._placed(each, rows)]
        events = [batch for each, rows in loaded.items() if each.file.table == "events" for batch in rows]
        sampled = [(batch, each.sample_times) for each, rows in loaded.items() if each.sample_times for batch in rows]
        totals = pa.Table.from_batches(itertools.starmap(_totals_at, sampled), _TOTALS).combine_chunks()
        more = {
            "placed_rows": pa.Table.from_batches(placed, _PLACED),
            "event_rows": pa.Table.from_batches(events, ROWS),
        }
        return more, {"_summary_sampled_totals": totals}

    def _placed(self, each: EventFile, rows: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """With the phase of each row's site, and the powers of two that divide the file into enough intervals."""
        if not rows:
            return []
        spans = (rows[-1][name][-1].as_py() - rows[0][name][0].as_py() for name in ("seq", "ts_ns"))
        seq_bits, time_bits = (pa.scalar((-(-max(span, 0) // _INTERVALS)).bit_length(), pa.int64()) for span in spans)
        sites = arrays.rows_of_processes(self.inputs["site_phases"], [each.process_id])
        site_ids = pa.chunked_array([batch["site_id"] for batch in rows])
        found = call_function("index_in", [site_ids], SetLookupOptions(sites["site_id"].combine_chunks()))
        phases = compute("take", sites["phase"], found).combine_chunks()
        starts = itertools.accumulate(map(len, rows), initial=0)
        return [
            arrays.with_constants(batch, seq_bits=seq_bits, time_bits=time_bits).append_column(
                "site_phase", phases.slice(start, len(batch))
            )
            for batch, start in zip(rows, starts, strict=False)
        ]


def _totals_at(batch: pa.RecordBatch, times: Sequence[int]) -> pa.RecordBatch:
    """Each GPU's last row in `batch`, and its last at or before each of `times`. SQL would sort all the rows."""
    devices, kinds, clock = (arrays.integers(batch[name]) for name in ("device", "kind", "ts_ns"))
    within = times[bisect.bisect_left(times, clock[0]) : bisect.bisect_left(times, clock[-1])]
    ends = [*(bisect.bisect_right(clock, time) for time in within), len(batch)]
    ordinals, picked = bytes(devices), set()
    gpus = [ordinal for ordinal in compute("unique", batch["device"]).to_pylist() if ordinal >= 0]
    for ordinal in gpus:
        for start, end in itertools.pairwise([0, *ends]):
            index = ordinals.rfind(ordinal, start, end)
            while index >= 0 and kinds[index] > schema.Kind.CHECKPOINT:  # these rows carry no totals
                index = ordinals.rfind(ordinal, start, index)
            picked.add(index)
    return compute("take", batch.select(_TOTALS.names), pa.array(sorted(picked - {-1}), pa.int64()))
