"""A finished event file is written again in larger batches."""

import random

import pyarrow as pa

from memtrace_analysis.readers import trace_files
from torch_memtrace import schema
from torch_memtrace.writing.store import Store


def test_compaction_keeps_every_row_and_shrinks_steps_that_repeat(tmp_path):
    chance = random.Random(0)
    step = [chance.randrange(1 << 40) for _ in range(3000)]
    columns = {name: [0] * 90_000 for name in schema.EVENTS.names}
    columns |= {"seq": range(90_000), "ts_ns": range(10**18, 10**18 + 90_000), "address": step * 30, "bytes": step * 30}
    events = pa.table({name: list(values) for name, values in columns.items()}, schema=schema.EVENTS)
    opening, *others = map(schema.encode_events, events.to_batches(1000))
    store = Store(str(tmp_path / "process"), 1 << 30)
    store.write_checkpoint("events", -1, opening)
    for batch in others:
        store.append_events(batch)
    before = store.size("events")
    store.write_checkpoint("events", -1, opening)

    finished, _ = trace_files.list_files(tmp_path / "process")["events"]
    problems = []
    assert trace_files.read_table(finished, lambda *problem: problems.append(problem)).equals(events) and not problems
    assert finished.size < before / 5
    assert store.size("events") == sum(path.stat().st_size for path in (tmp_path / "process").iterdir())
