"""Events that are stored as patterns decode to the rows that they were."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memtrace_analysis.readers import trace_files
from support import compact, jobs
from support.replay import random_run
from support.traces import values
from torch_memtrace import compact_events, schema


def read(directory):
    problems = []
    (file,) = trace_files.list_files(directory)["events"]
    return trace_files.read_table(file, lambda _, problem: problems.append(problem)).to_pylist(), problems


def column(field):
    bits = min(field.type.bit_width, 58) - 3  # their sums have to fit too
    return st.sampled_from([-1, 0, 1, 2]) if field.type == pa.int8() else st.integers(-(2**bits), 2**bits) | st.just(1)


@settings(max_examples=40)
@given(st.lists(st.fixed_dictionaries({f.name: column(f) for f in schema.EVENTS}), min_size=1, max_size=9))
def test_any_rows_come_back(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("any")
    compact.write(directory, 0, *compact.encode(rows), batch_rows=4)
    assert read(directory) == (rows, [])


@pytest.mark.parametrize("seed", range(3))
def test_blocks_that_outlive_many_batches_come_back(tmp_path, monkeypatch, seed):
    random_run(tmp_path / "run", seed, processes=1, events=600)
    file = max(trace_files.list_files(tmp_path / "run" / "process-0")["events"], key=lambda file: file.size)
    rows = trace_files.read_table(file).to_pylist()
    patterns, numbers, ticks = compact.encode(rows)
    assert max(patterns.field("back").to_pylist()) > 16
    compact.write(tmp_path, 0, patterns, numbers, ticks, batch_rows=50)
    compact_events._positions(pa.int32()), compact_events._positions(pa.int64())  # cached at their usual length
    monkeypatch.setattr(compact_events, "_BATCH_ROWS", 16)
    assert read(tmp_path) == (rows, [])


@pytest.mark.parametrize("fault", ["pattern", "row"])
def test_a_reference_to_what_is_not_in_the_file_is_damage(tmp_path, fault):
    pattern = {field.name: 0 for field in compact_events.PATTERN} | {"back": int(fault == "row")}
    compact.write(
        tmp_path, 0, pa.array([pattern], compact_events.PATTERN), [int(fault == "pattern")], [0], batch_rows=1
    )
    assert read(tmp_path) == ([], [trace_files.DAMAGED])


@pytest.fixture(scope="module")
def steps(record):
    return record(jobs.JOBS / "recorder" / "repeating_steps.py", gpus=1)


def test_steps_that_repeat_take_under_two_bytes_an_event(steps):
    (events,) = values(steps, "SELECT events FROM trace_health")
    files = list(steps.trace.rglob("events-*.arrows"))
    assert events > 100_000 and sum(file.stat().st_size for file in files) < 2 * events
    with pytest.raises(ValueError, match=r"compact_events\.decode"):
        schema.decode_events(pa.ipc.open_stream(files[0]).read_next_batch())


def test_a_peak_keeps_its_shapes_after_more_sizes_than_are_remembered(steps):
    shapes = values(steps, "SELECT DISTINCT shape FROM holders WHERE moment = 'gpu_peak' AND op = 'aten::sigmoid'")
    assert shapes == [steps.truth[0]["largest_shape"]]
