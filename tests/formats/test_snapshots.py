import gzip
import pickle
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memtrace_analysis
from formats.files import BASE, MIB, ask, entry, findings, frames, peaks, segment, write_snapshot
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.importers import process_directory
from memtrace_analysis.importers.sites import is_user_file
from memtrace_analysis.importers.snapshot import plain_pickle
from memtrace_analysis.importers.snapshot.reading import read_snapshot
from memtrace_analysis.importers.snapshot.stacks import operator_name

LEVELS = """
    SELECT peak_allocated_bytes AS peak, end_allocated_bytes AS allocated, end_reserved_bytes AS reserved
    FROM peaks WHERE device = 'cuda:0'
"""
# PyTorch's history has no line for what the autograd thread allocates.
TOP_LINES = """
    SELECT file, line, sum(bytes) AS bytes FROM holders
    WHERE moment = 'peak' AND device = 'cuda:0' AND phase != 'backward'
    GROUP BY ALL ORDER BY bytes DESC LIMIT 5
"""


@pytest.mark.parametrize("name", ["whole", "late"])
def test_a_snapshot_gives_the_allocators_own_figures(history_job, name):
    assert ask(history_job.directory / f"{name}.pickle", LEVELS) == [history_job.truth[0][name]]


def test_a_job_recorded_both_ways_has_the_same_peak_and_top_lines(history_job):
    snapshot = history_job.directory / "whole.pickle"
    assert peaks(snapshot)[0, "cuda:0"] == peaks(history_job.trace)[0, "cuda:0"]
    assert ask(snapshot, TOP_LINES) == ask(history_job.trace, TOP_LINES)


def test_an_oom_is_replayed_to_the_failure(history_job):
    truth = history_job.truth[0]
    with memtrace_analysis.open(history_job.directory / "whole.pickle") as trace:
        (oom,) = trace.sql("FROM ooms").rows.to_pylist()
        held = trace.sql("SELECT sum(bytes) FROM holders WHERE moment = 'oom'").rows[0][0].as_py()
    assert oom["allocated_bytes"] == held == truth["allocated_at_failure"] > truth["whole"]["allocated"]
    assert oom["requested_bytes"] == 1 << 40
    (recorded,) = ask(history_job.trace, "FROM ooms")
    assert [oom[key] for key in ("largest_free_bytes", "line")] == [recorded[k] for k in ("largest_free_bytes", "line")]


def test_a_long_history_is_split_into_files_with_no_gap(history_job, monkeypatch):
    monkeypatch.setattr(process_directory, "EVENTS_PER_FILE", 40)
    with memtrace_analysis.open(history_job.directory / "whole.pickle") as trace:
        assert len(trace._database.run.processes[0].files["events"]) > 3
        assert trace.sql(LEVELS).rows.to_pylist() == [history_job.truth[0]["whole"]]
        assert len(trace.sql("FROM gaps").rows) == 0


def test_what_a_snapshot_lacks_is_null_and_noted(tmp_path):
    path = write_snapshot(tmp_path / "old", [segment(MIB, MIB)], [entry("alloc", BASE + MIB, MIB)], protocol=2)
    with memtrace_analysis.open(path) as trace:
        result = trace.sql("SELECT host, gpu_uuid, step, allocated_ns, op, module, line FROM allocations ORDER BY line")
        assert trace.sql("SELECT exit_state FROM processes").rows[0].to_pylist() == ["unknown"]
    nothing = dict.fromkeys(result.rows.column_names)
    assert result.rows.to_pylist() == [nothing | {"line": 7}, nothing]
    assert all(words in " ".join(result.notes) for words in ("timestamps", "began mid-run", "steps"))


def test_a_bare_list_of_segments_with_histories_and_no_addresses_opens(tmp_path):
    history = [{"addr": BASE + MIB, "real_size": 1000, "frames": frames(3)}]
    blocks = [{"size": MIB, "state": "inactive"}, {"size": MIB, "state": "active_allocated", "history": history}]
    (tmp_path / "s").write_bytes(
        pickle.dumps([{"device": 1, "address": BASE, "total_size": 2 * MIB, "blocks": blocks}])
    )
    assert ask(tmp_path / "s", "SELECT device, address, bytes, requested_bytes, line FROM allocations") == [
        {"device": "cuda:1", "address": BASE + MIB, "bytes": MIB, "requested_bytes": 1000, "line": 3}
    ]


@pytest.mark.parametrize("frees", [["free_requested", "free_completed"], ["free_requested"], ["free_completed"]])
def test_a_block_older_than_the_history_counts_until_its_free(tmp_path, frees):
    entries = [entry("alloc", BASE, MIB), *(entry(action, BASE + MIB, MIB) for action in frees)]
    path = write_snapshot(tmp_path / "s", [segment(MIB, -MIB)], entries)
    assert ask(path, LEVELS) == [{"peak": 2 * MIB, "allocated": MIB, "reserved": 2 * MIB}]


def test_each_gpu_of_a_gzipped_snapshot_has_its_own_peak(tmp_path):
    segments = [segment(512 * (n + 1), -512, address=BASE * (n + 1), device=n) for n in range(3)]
    traces = [[entry("alloc", BASE * (n + 1), 512 * (n + 1), time_us=10**15)] for n in range(3)]
    (tmp_path / "s.txt").write_bytes(gzip.compress(write_snapshot(tmp_path / "s", segments, *traces).read_bytes()))
    assert peaks(tmp_path / "s.txt") == {(0, "cuda:0"): 512, (0, "cuda:1"): 1024, (0, "cuda:2"): 1536}


@pytest.mark.parametrize(
    ("names", "ranks"),
    [(["rank10_step5", "rank2_step5"], [10, 2]), (["step5_1", "step5_0"], [1, 0]), (["run_1024", "run_128"], [1, 0])],
)
def test_a_directory_of_snapshots_is_one_job(tmp_path, names, ranks):
    (tmp_path / "config.json").write_text('{"lr": 1}')
    for index, name in enumerate(names):
        write_snapshot(tmp_path / name, [segment(MIB * (index + 1))])
    assert peaks(tmp_path) == {(rank, "cuda:0"): MIB * (index + 1) for index, rank in enumerate(ranks)}


def test_a_zip_of_snapshots_opens_like_the_directory(tmp_path):
    (tmp_path / "dumps").mkdir()
    for rank in range(2):
        write_snapshot(tmp_path / "dumps" / f"rank{rank}.pickle", [segment(MIB)])
    assert peaks(shutil.make_archive(tmp_path / "dumps", "zip", tmp_path, "dumps")) == peaks(tmp_path / "dumps")


def test_two_snapshots_of_one_rank_are_not_taken_for_a_job(tmp_path):
    for name in ("rank0_before", "rank0_after"):
        write_snapshot(tmp_path / name, [segment(MIB)])
    with pytest.raises(MemtraceError, match="both rank 0"):
        memtrace_analysis.open(tmp_path)


@pytest.mark.parametrize("leaks", [True, False])
def test_a_leak_is_found_across_the_steps_that_a_snapshot_marks(tmp_path, leaks):
    entries, marks = [], []
    for step in range(60):
        now = 10**15 + step * 1000
        actions = ["alloc"] if leaks else ["alloc", "free_requested", "free_completed"]
        entries += [entry(action, BASE + step * 20 * MIB, 20 * MIB, time_us=now) for action in actions]
        marks += [
            {"name": "Optimizer.step#SGD.step", "stage": s, "time_us": now + t} for s, t in (("START", 5), ("END", 9))
        ]
    final = segment(*[20 * MIB if leaks else -20 * MIB] * 60)
    (tmp_path / "s").write_bytes(
        pickle.dumps({"segments": [final], "device_traces": [entries], "external_annotations": marks})
    )
    assert [(f["kind"], f["line"]) for f in findings(tmp_path / "s")] == ([("leak", 7)] if leaks else [])


@given(st.lists(st.integers(0, 7), min_size=1, max_size=40), st.integers(0, 40))
def test_a_history_cut_anywhere_is_replayed_to_the_same_levels(slots, cut):
    live, entries, levels = set(), [], [0]
    for slot in slots:
        entries.append(entry("free_completed" if slot in live else "alloc", BASE + slot * MIB, MIB))
        live ^= {slot}
        levels.append(len(live))
    final = segment(*(MIB if slot in live else -MIB for slot in range(8)))
    history = read_snapshot(pickle.dumps({"segments": [final], "device_traces": [entries[cut:]]}))
    replayed = [sum(row.kind.name == "LIVE_BLOCK" for row in history.opening)]
    for event in history.events:
        replayed.append(replayed[-1] + (1 if event.kind.name == "ALLOC" else -1))
    assert replayed == levels[min(cut, len(slots)) :]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_opcode_check_accepts_whatever_pickle_makes_of_a_large_snapshot(protocol):
    pools = [(number, -(number**4) // 7) for number in range(60_000)]
    snapshot = {"pools": pools, "frames": [{"name": "é" * (n % 300)} for n in range(3000)], "others": [0.5, True, None]}
    assert plain_pickle.load(pickle.dumps(snapshot, protocol)) == snapshot


@pytest.mark.parametrize(
    ("symbol", "op"),
    [
        ("mul_Tensor", "mul"),
        ("add__Tensor", "add_"),
        ("sum_dim_IntList", "sum"),
        ("empty_memory_format", "empty"),
        ("to_dtype_layout", "to"),
        ("_softmax_backward_data", "_softmax_backward_data"),
        ("scaled_dot_product_attention", "scaled_dot_product_attention"),
    ],
)
def test_a_native_frame_names_its_op_without_the_overload(symbol, op):
    assert operator_name(symbol) == f"aten::{op}"


@pytest.mark.parametrize(
    ("file", "is_user"),
    [
        (r"D:\job\model.py", True),
        (r"D:\job\lib\model.py", True),
        (r"D:\job\.venv\Lib\site-packages\torch\nn\modules\module.py", False),
        (r"C:\Program Files\Python311\Lib\threading.py", False),
        ("/usr/lib/python3.10/runpy.py", False),
        ("/src/pytorch/torch/nn/modules/linear.py", False),
        ("/tmp/torchinductor_someone/ab/cab.py", False),
        ("/tmp/ipykernel_12/345.py", True),
        ("transformers/models/bert/modeling_bert.py", False),
        ("models/bert.py", True),
    ],
)
def test_the_users_files_are_told_from_libraries(file, is_user):
    assert is_user_file(file) is is_user
