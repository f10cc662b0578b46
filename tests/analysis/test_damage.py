"""A damaged trace gives the answer that remains with a note, or a clear refusal."""

import os
import shutil

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memtrace_analysis
from memtrace_analysis import MemtraceError
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.writing import write_table
from support import compact, jobs
from support.replay import random_run
from torch_memtrace import schema, serialization

DAMAGE = st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255))


def corrupt(content, position, mask):
    """Flip the bits of `mask` at a position, or if `mask` is 0, cut the content there."""
    offset = int(position * len(content))
    return content[:offset] + (bytes([content[offset] ^ mask]) + content[offset + 1 :] if mask else b"")


def read(path):
    problems = []
    (file,) = [file for files in trace_files.list_files(path.parent).values() for file in files if file.path == path]
    return trace_files.read_table(file, lambda _, problem: problems.append(problem)).to_pylist(), problems


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    directory = tmp_path_factory.mktemp("intact")
    random_run(directory, 3, processes=2, events=150)
    return directory


@pytest.fixture(scope="module")
def samples(intact, tmp_path_factory):
    """An events file in each layout and a sites file, and such files of format 1. Each has several batches."""
    directory = tmp_path_factory.mktemp("samples")
    sites = [{"site_id": n, "stack": list(range(n)), "op": "aten::" + "é" * n} for n in range(12)]
    events = pa.Table.from_pylist(read(intact / "process-0" / "events-000000.arrows")[0], schema.EVENTS)
    paths = [
        write_table(directory, "events", events.to_batches(8)),
        write_table(directory, "sites", pa.Table.from_pylist(sites, schema.TABLES["sites"]).to_batches(4)),
        compact.write(directory, 1, *compact.encode(events.to_pylist()), batch_rows=8),
    ]
    shutil.unpack_archive(jobs.ROOT / "tests" / "data" / "trace-v1.tar.xz", directory / "released")
    paths += [min(directory.glob(f"released/**/{table}-000000.arrows")) for table in ("events", "sites")]
    return [(path, path.read_bytes(), read(path)[0]) for path in paths]


@settings(max_examples=1500)
@given(st.integers(0, 4), DAMAGE)
def test_a_damaged_file_never_gives_a_wrong_row(samples, which, damage):
    path, content, truth = samples[which]
    path.write_bytes(corrupt(content, *damage))
    try:
        rows, problems = read(path)
    except MemtraceError as error:  # the flip hit the version
        assert "Upgrade" in str(error)
        return
    if any("lacks the column" in problem for problem in problems):
        return
    assert rows == truth[: len(rows)] if "events" in path.name else all(row in truth for row in rows)
    assert rows == truth or problems or not damage[1]  # a cut between two batches leaves a valid file


@settings(max_examples=14)
@given(st.data(), st.sampled_from(["corrupt", "corrupt", "empty", "remove"]), DAMAGE)
def test_any_damage_leaves_the_same_answer_or_a_note(intact, tmp_path_factory, data, harm, damage):
    def answer(path):
        with memtrace_analysis.open(path) as trace:
            result = trace.sql("SELECT moment, rank, device, allocation_id, bytes, line FROM holders ORDER BY ALL")
            return result.rows, result.notes

    copy = shutil.copytree(intact, tmp_path_factory.mktemp("damaged") / "run")
    path = data.draw(st.sampled_from(sorted(p for p in copy.glob("process-0/*") if not p.name.startswith("oom"))))
    if harm == "remove":
        path.unlink()
    else:
        path.write_bytes(corrupt(path.read_bytes(), *damage) if harm == "corrupt" else b"")
    rows, notes = answer(copy)
    assert notes or rows == answer(intact)[0]


def test_the_peak_and_its_live_blocks_outlast_the_event_files(run, opened):
    process = run.process(truncated=["events"])
    kept = process.alloc(100, process.site(line=1))
    process.free(process.alloc(900, process.site(line=2)))
    process.row(
        "windows", window_id=0, seq=3, step=1, at_step=True, device=0, floor_bytes=0, peak_bytes=1000, live_bytes=100
    )
    process.free(process.alloc(5))
    process.roll()
    process.free(kept)
    run.write()
    (process.directory / "events-000000.arrows").unlink()
    sql = opened(run.directory)
    assert sql("SELECT peak_allocated_bytes, exact FROM peaks") == [(1000, True)]
    assert "lacks 5 events of rank 0" in sql.notes
    holders = sql("SELECT line, bytes, end_state, exact FROM holders WHERE moment = 'gpu_peak' ORDER BY line")
    assert holders == [(1, 100, "freed", True), (2, 900, "lost", True)]
    assert sql("SELECT DISTINCT source FROM timeline ORDER BY ALL") == [("checkpoint",), ("events",), ("window",)]


def test_blocks_at_a_cut_are_lost_and_not_live(run, opened):
    process = run.process()
    block = process.alloc(100)
    process.roll()
    process.free(block)
    run.write()
    (process.directory / "events-000001.arrows").write_bytes(b"")
    sql = opened(run.directory)
    assert sql("SELECT end_state FROM allocations") == [("lost",)]
    assert sql("SELECT missing_events, damaged_files FROM trace_health") == [(1, 1)]
    assert sql("SELECT exact FROM moments WHERE moment = 'end'") == [(False,)]
    assert "events-000001.arrows of rank 0 is empty" in sql.notes


def test_a_block_older_than_the_recording_is_no_gap(run, opened):
    process = run.process()
    process.alloc(8, process.site(), device=-1)
    with process.gap():
        process.alloc(100)
    sql = opened(run.write())
    assert sql("SELECT site_id, bytes, end_state FROM allocations WHERE device = 'cuda:0'") == [(None, 100, "live")]
    assert sql("FROM gaps") == []


def test_unrelated_files_and_odd_paths_change_nothing(intact, tmp_path, opened):
    copy = shutil.copytree(intact, tmp_path / 'it\'s a "run" [1] *' / os.fsdecode(b"\xe8\xb7\x91 \xff"))
    for name in ("notes.txt", "process-0/events-1.arrows", "process-0/future-000000.arrows"):
        (copy / name).write_text("not ours")
    (copy / "process-0" / "sites-000007.arrows").mkdir()
    os.mkfifo(copy / "process-0" / "events-000099.arrows")
    (copy / "loop").symlink_to(copy / "loop")
    sql = opened(copy.parent)
    assert sql("FROM peaks") == opened(intact)("FROM peaks")
    assert sql.notes == ""


def test_a_newer_format_says_to_upgrade(run, opened):
    run.process()
    run.write()
    layout = schema.TABLES["facts"].with_metadata({schema.VERSION_KEY: b"3"})
    pa.ipc.new_stream(str(run.directory / "process-0" / "facts-000000.arrows"), layout).close()
    with pytest.raises(MemtraceError, match=r"format 3.*Upgrade"):
        opened(run.directory)


def test_columns_from_a_later_release_are_ignored(tmp_path):
    batch = pa.RecordBatch.from_pylist([{"owner_id": 1, "name": "w"}], schema.TABLES["owners"])
    batch = batch.append_column("novelty", pa.array([7]))
    path = tmp_path / "owners-000000.arrows"
    path.write_bytes(serialization.serialize(batch, opens_file=True))
    assert read(path) == ([dict.fromkeys(schema.TABLES["owners"].names) | {"owner_id": 1, "name": "w"}], [])


@settings(max_examples=4)
@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text(), lambda v: st.lists(v) | st.dictionaries(st.text(), v)
    )
)
def test_facts_of_any_type_cause_no_crash(tmp_path_factory, value):
    from support.synthetic import Run

    run = Run(tmp_path_factory.mktemp("facts"))
    process = run.process()
    process.alloc(512)
    process.facts.update(dict.fromkeys(schema.FACT_KEYS, value), script="\udcff")
    with memtrace_analysis.open(run.write()) as trace:
        assert trace.sql("SELECT peak_allocated_bytes FROM peaks").rows[0].to_pylist() == [512]
        assert len(
            trace.sql("FROM processes JOIN trace_health USING (process_id) LEFT JOIN models USING (process_id)").rows
        )
