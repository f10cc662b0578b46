"""Who each process is, and how it ended."""

import json
import subprocess
import sys
import time

import pytest

from support import jobs
from support.traces import memtrace_lines, rows, values

FAMILY = jobs.JOBS / "recorder" / "family.py"


@pytest.fixture(params=["spawn", "fork"])
def family(record, request):
    return record(FAMILY, request.param, env={"PYTHONMALLOC": "debug"})


def test_spawned_ranks_their_parent_and_their_loader_workers_are_told_apart(family):
    processes = rows(family, "FROM processes")
    by_pid = {row["pid"]: row for row in processes}
    (parent,) = [row for row in processes if row["role"] == "parent"]
    assert (parent["rank"], parent["exit_state"], len(processes)) == (None, "clean", 7)
    for truth in family.truth:
        rank = by_pid[truth["pid"]]
        assert (rank["rank"], rank["parent_process_id"]) == (truth["rank"], parent["process_id"])
        for worker in map(by_pid.get, truth["workers"]):
            assert (worker["role"], worker["rank"], worker["parent_process_id"]) == (
                "loader_worker",
                None,
                rank["process_id"],
            )


def test_a_childs_exception_is_recorded_with_its_line(family):
    found = values(
        family, "SELECT exit_state, exit_type, exit_line FROM processes WHERE rank IS NOT NULL ORDER BY rank"
    )
    assert found == [("clean", None, None), ("exception", "ValueError", jobs.line_of(FAMILY, "# raises"))]


def test_forks_leave_their_parents_files_whole(family):
    assert values(family, "SELECT count(*) FROM allocations WHERE bytes = 6001") == [1]
    assert values(family, "SELECT count(*) FROM allocations WHERE bytes = 777 * 4") == [0]
    assert values(family, "SELECT sum(damaged_files) FROM trace_health") == [0]
    assert len(memtrace_lines(family)) == 1


def test_host_memory_agrees_with_proc(family):
    for truth in family.truth:
        query = (
            "SELECT rss_bytes, pss_bytes, tensor_bytes FROM host_memory WHERE rank = $rank ORDER BY ts_ns DESC LIMIT 1"
        )
        ((rss, pss, tensors),) = values(family, query, rank=truth["rank"])
        assert rss == pytest.approx(truth["rss"], rel=0.05)
        assert truth["ballast"] <= tensors < pss < rss
    assert values(family, "SELECT count(DISTINCT process_id) FROM host_memory WHERE role = 'loader_worker'") == [4]


def test_a_restart_a_hang_and_torchruns_sigterm_each_leave_the_right_state(tmp_path):
    process = jobs.start(tmp_path, jobs.JOBS / "recorder" / "elastic.py", ranks=2, launcher=["--max-restarts=1"])
    query = """SELECT attempt, exit_state, bytes FROM processes JOIN allocations USING (process_id)
               ORDER BY processes.rank"""
    trace = tmp_path / "memtrace-runs"
    top = subprocess.Popen(
        [sys.executable, "-m", "memtrace_analysis", "top", "--format", "json", trace], stdout=subprocess.PIPE, text=True
    )
    try:
        deadline = time.monotonic() + 200
        while len(list(tmp_path.glob("ready-1-*"))) < 2:
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.1)
        assert values(trace, query) == [(1, "running", 7010), (1, "running", 7011)]
        (tmp_path / "go").touch()
        assert process.wait(100) == 0
        last_frame = json.loads(top.communicate(timeout=100)[0].splitlines()[-1])
    finally:
        for started in (each for each in (process, top) if each.returncode is None):
            jobs.end(started)
    assert [(row["state"], row["peak_allocated_bytes"]) for row in last_frame["rows"]] == [
        ("clean", 7010),
        ("clean", 7011),
    ]
    assert values(trace, query) == [(1, "clean", 7010), (1, "clean", 7011)]
    assert values(trace, query, attempt=0) == [(0, "killed", 7000), (0, "exception", 7001)]
