import gzip
import json

import pytest

import memtrace_analysis
from formats.files import BASE, ask, memory_event, peaks, profile, span, write_json


def test_a_profile_gives_the_allocators_peak_and_blocks_that_add_up_to_it(history_job):
    with memtrace_analysis.open(history_job.directory / "profile.json") as trace:
        peak = trace.sql("SELECT peak_allocated_bytes FROM peaks WHERE device = 'cuda:0'").rows[0][0].as_py()
        held = trace.sql("SELECT sum(bytes) FROM holders WHERE moment = 'peak' AND device = 'cuda:0'").rows[0][0]
    assert peak == held.as_py() == history_job.truth[0]["profiled_peak"]


def test_a_profile_tells_ops_modules_phases_and_categories(history_job):
    rows = ask(
        history_job.directory / "profile.json",
        "SELECT op, module, phase, category, step, requested_bytes, file FROM allocations WHERE device = 'cuda:0'",
    )
    seen = {(row["op"], row["module"], row["phase"], row["category"]) for row in rows}
    assert {("aten::relu", "ReLU_0", "forward", "activation"), ("aten::mm", "Linear_0", "backward", "gradient")} <= seen
    assert {row["step"] for row in rows} == {0, 1}
    assert {row["file"].rpartition("/")[2] for row in rows if row["module"]} == {"formats_history.py"}


@pytest.mark.parametrize(
    "save",
    [
        lambda document: json.dumps(document, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda document: json.dumps(document, separators=(",", ":"), sort_keys=True).encode("utf-16"),
        lambda document: gzip.compress(json.dumps(document, indent=8).encode("utf-8-sig")),
        lambda document: json.dumps(document["traceEvents"]).encode(),
    ],
    ids=["windows editor", "powershell", "gzip", "bare array"],
)
def test_a_profile_saved_again_reads_the_same(history_job, tmp_path, save):
    (tmp_path / "saved").write_bytes(save(json.loads((history_job.directory / "profile.json").read_text())))
    assert peaks(tmp_path / "saved")[0, "cuda:0"] == history_job.truth[0]["profiled_peak"]


def test_a_profile_from_2021_with_no_addresses_or_totals_opens(tmp_path):
    def change(ts, size):
        return {
            "ph": "i",
            "name": "[memory]",
            "tid": "9",
            "ts": ts,
            "args": {"Device Type": 1, "Device Id": 0, "Bytes": size},
        }

    op = span(
        "aten::mm", 10, 5, cat="Operator", **{"Call stack": "torch/nn/functional.py(9): linear;train.py(4): main"}
    )
    path = write_json(tmp_path / "old", {"traceEvents": [op, change(11, 2048), change(20, -512), change(21, -2048)]})
    with memtrace_analysis.open(path) as trace:
        result = trace.sql("SELECT bytes, op, line FROM holders WHERE moment = 'peak' ORDER BY bytes")
    assert result.rows.to_pylist() == [
        {"bytes": 512, "op": None, "line": None},
        {"bytes": 2048, "op": "aten::mm", "line": 4},
    ]
    assert "totals" in " ".join(result.notes)


@pytest.mark.parametrize("as_event", [True, False])
def test_a_frame_with_a_very_long_path_keeps_its_line(tmp_path, as_event):
    frame = "/" + "deep/" * 300 + "train.py(41): main"
    calls = [span(frame, 5, 20, cat="python_function")] if as_event else []
    op = span("aten::mm", 10, 5, **({} if as_event else {"Call stack": frame}))
    path = write_json(tmp_path / "p", {"traceEvents": [*calls, op, memory_event(12, 4096, BASE, 4096)]})
    (row,) = ask(path, "SELECT file, line, function FROM sites WHERE op = 'aten::mm'")
    assert (row["file"].endswith("/deep/train.py"), row["line"], row["function"]) == (True, 41, "main")


def test_a_failed_allocation_in_a_profile_is_an_oom(tmp_path):
    failure = memory_event(30, 1 << 30, None, 4096, **{"Total Reserved": 8192}) | {"name": "[OutOfMemory]"}
    path = write_json(tmp_path / "p", {"traceEvents": [memory_event(12, 4096, BASE, 4096), failure]})
    assert ask(path, "SELECT requested_bytes, allocated_bytes, reserved_bytes, largest_free_bytes FROM ooms") == [
        {"requested_bytes": 1 << 30, "allocated_bytes": 4096, "reserved_bytes": 8192, "largest_free_bytes": None}
    ]


def test_a_profiles_collectives_have_their_sizes_and_groups(tmp_path):
    details = {"Collective name": "allreduce", "In msg nelems": 10, "dtype": "Half", "Process Group Name": "0"}
    document = profile()
    document["traceEvents"] += [
        span("c10d::allreduce_", 30, 9),
        span("record_param_comms", 31, 7, **details, **{"Process Group Ranks": "[0, 1]"}),
        span("nccl:all_reduce", 32, 5, cat="user_annotation"),
    ]
    assert ask(write_json(tmp_path / "p", document), "SELECT op, bytes, members, seq FROM collectives") == [
        {"op": "all_reduce", "bytes": 20, "members": [0, 1], "seq": None}
    ]


def test_a_directory_of_profiles_takes_ranks_from_the_files_not_their_names(tmp_path):
    for name, rank in (("rank0.json", 1), ("rank1.json", 0)):
        write_json(tmp_path / name, profile(512 * (rank + 1), distributedInfo={"rank": rank, "world_size": 2}))
    assert peaks(tmp_path) == {(0, "cuda:0"): 512, (1, "cuda:0"): 1024}
