"""The trace against the caching allocator's own figures."""

import json

import pytest

from support import jobs
from support.traces import rows, values

HERE = jobs.JOBS / "recorder"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ROUNDED = {"PYTORCH_CUDA_ALLOC_CONF": "roundup_power2_divisions:4,max_split_size_mb:32"}
JOBS = {
    "ddp": lambda record: record(HERE / "ddp.py", "intrude", gpus=2, ranks=2),
    "data_parallel": lambda record: record(HERE / "data_parallel.py", gpus=2),
    "random": lambda record: record(HERE / "random_blocks.py", 1, "pool", gpus=1),
    "expandable": lambda record: record(HERE / "random_blocks.py", 2, gpus=1, env=EXPANDABLE),
    "rounded": lambda record: record(HERE / "random_blocks.py", 3, gpus=1, env=ROUNDED),
}
EACH = [pytest.param(name, marks=pytest.mark.core if name in ("ddp", "random", "expandable") else ()) for name in JOBS]
LIVE = """SELECT address, bytes, requested_bytes FROM allocations JOIN processes USING (process_id)
          WHERE pid = $pid AND device = $device AND end_state = 'live' ORDER BY address"""


@pytest.mark.parametrize("name", EACH)
def test_peaks_equal_the_allocators_to_the_byte(record, name):
    job = JOBS[name](record)
    expected = {
        (process["pid"], device, figures["peak_allocated_bytes"], figures["peak_reserved_bytes"])
        for process in job.truth
        for device, figures in process["allocator"].items()
    }
    found = """SELECT pid, device, peak_allocated_bytes, peak_reserved_bytes
               FROM peaks JOIN processes USING (process_id) WHERE device LIKE 'cuda:%'"""
    assert set(values(job, found)) == expected
    missing = 1 if name == "random" and not jobs.TORCH_NAMES_POOLS else 0
    assert set(values(job, "SELECT mode, dropped_events, len(missing) FROM trace_health")) == {("native", 0, missing)}


@pytest.mark.parametrize("name", EACH)
def test_blocks_live_at_the_end_equal_the_snapshots(record, name):
    job = JOBS[name](record)
    for process in job.truth:
        for device, figures in process["allocator"].items():
            assert values(job, LIVE, pid=process["pid"], device=device) == list(map(tuple, figures["live"]))


@pytest.mark.parametrize("name", [pytest.param("random", marks=pytest.mark.core), "expandable", "rounded"])
def test_every_oom_is_recorded_with_a_state_that_explains_it(record, name):
    job = JOBS[name](record)
    (truth,) = job.truth
    ooms = rows(job, "FROM ooms")
    assert len(ooms) == truth["allocator"]["cuda:0"]["ooms"] > 5
    for oom in ooms:
        assert oom["line"] == jobs.line_of(HERE / "random_blocks.py", "# random")
        assert oom["limit_bytes"] == pytest.approx(400 * jobs.MIB, abs=1)
        assert oom["largest_free_bytes"] <= oom["reserved_bytes"] - oom["allocated_bytes"]
    assert values(job, "SELECT sum(bytes) FROM segments WHERE moment = 'end'") == [truth["reserved"]]


@pytest.mark.core
def test_streams_and_pools_are_told_apart(record):
    query = "SELECT count(DISTINCT stream), count(DISTINCT pool) FROM allocations WHERE device = 'cuda:0'"
    assert values(JOBS["random"](record), query) == [(3, 2 if jobs.TORCH_NAMES_POOLS else 1)]


@pytest.mark.core
def test_a_first_allocation_made_from_cpp_has_its_op_and_line(record):
    found = values(JOBS["random"](record), "SELECT op, line FROM allocations WHERE requested_bytes = 1234567")
    assert found == [("aten::empty", jobs.line_of(HERE / "random_blocks.py", "# from C++"))]


def top_allocations(job):
    answer = jobs.memtrace("query", "top allocations on cuda:0", "--format", "json", cwd=job.directory)
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)["rows"]


@pytest.mark.core
def test_a_rank_on_another_ranks_gpu_is_in_that_gpus_answer(record):
    first, second, *_ = top_allocations(JOBS["ddp"](record))
    assert (first["rank"], first["bytes"], first["op"]) == (1, 200 * jobs.MIB, "aten::empty")
    assert first["line"] == jobs.line_of(HERE / "ddp.py", "# intrudes")
    assert (second["rank"], second["gpu_uuid"]) == (0, first["gpu_uuid"])


def test_gpus_that_every_rank_calls_cuda0_are_kept_apart(record):
    job = record(HERE / "ddp.py", "isolate", gpus=2, ranks=2)
    extra = [row for row in top_allocations(job) if row["line"] == jobs.line_of(HERE / "ddp.py", "# differs")]
    assert sorted((row["rank"], row["bytes"] // 40_000_000) for row in extra) == [(0, 1), (1, 2)]
    assert len({row["gpu_uuid"] for row in extra}) == 2


@pytest.mark.core
def test_ddp_blocks_get_their_categories(record):
    job = JOBS["ddp"](record)
    gradients = job.truth[0]["gradient_bytes"]
    query = """SELECT category, sum(requested_bytes) FROM allocations
               WHERE rank = 0 AND device = 'cuda:0' AND end_state = 'live' GROUP BY ALL"""
    live = dict(values(job, query))
    assert live["parameter"] == live["gradient"] == live["optimizer_state"] / 2 == gradients
    assert live["communication"] == pytest.approx(gradients, rel=0.01)
    assert live["buffer"] == 2 * 1111 * 4 + 8
    assert values(job, "SELECT bytes FROM allocations WHERE category = 'workspace'")  # a newer torch frees them


def test_a_replica_has_its_originals_module_and_the_callers_line(record):
    query = """SELECT DISTINCT device, module, line FROM allocations
               WHERE op = 'aten::linear' AND category <> 'workspace' AND step < 5"""
    line = jobs.line_of(HERE / "data_parallel.py", "# forward")
    expected = {(device, module, line) for device in ("cuda:0", "cuda:1") for module in ("0", "2")}
    assert set(values(JOBS["data_parallel"](record), query)) == expected


def test_start_and_stop_need_no_variable_and_can_be_repeated(record):
    job = record(HERE / "pauses.py", gpus=1, env={"TORCH_MEMTRACE": None})
    (truth,) = job.truth
    live = truth["allocator"]["cuda:0"]["live"]
    assert values(job, LIVE, pid=truth["pid"], device="cuda:0") == list(map(tuple, live))
    seen = values(job, "SELECT requested_bytes, step FROM allocations WHERE line IS NOT NULL ORDER BY 1")
    assert seen == [(1003, 0), (1005, 1)]
    assert values(job, "SELECT exit_state FROM processes") == ["clean"]
