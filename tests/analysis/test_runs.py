"""From a path to the processes of one attempt of one job."""

import functools
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import memtrace_analysis
from memtrace_analysis import MemtraceError
from memtrace_analysis.readers.runs import list_runs
from support import command, jobs, kept
from support.synthetic import START_NS, Run

SECOND = 10**9
MEMBERS = "SELECT host, rank FROM processes ORDER BY rank"


def node(directory, ranks, *, host, start=0, seconds=10, world_size=4, endpoint="a:29500"):
    run = Run(directory, host=host, now=START_NS + start * SECOND)
    for rank in ranks:
        run.process(rank=rank, world_size=world_size, endpoint=endpoint)
    run.advance(seconds * SECOND)
    return run.write()


def liveness(pid):
    return {
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "pid_namespace": os.readlink("/proc/self/ns/pid"),
        "start_ticks": int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]),
    }


def test_the_newest_run_is_chosen_by_its_facts_and_not_its_name(tmp_path, opened, monkeypatch):
    node(tmp_path / "a", [0], host="new", start=100, world_size=1)
    node(tmp_path / "z", [0], host="old", world_size=1)
    monkeypatch.setenv("TORCH_MEMTRACE_DIR", str(tmp_path))
    assert opened(None)(MEMBERS) == [("new", 0)]
    assert opened(tmp_path / "z")(MEMBERS) == [("old", 0)]


def test_nodes_merge_from_their_directory_from_a_sibling_and_when_nested(tmp_path, opened):
    first = node(tmp_path / "runs" / "x", [0, 1], host="a", start=100)
    second = node(tmp_path / "runs" / "y", [2, 3], host="b", start=101)
    node(tmp_path / "runs" / "earlier", [2, 3], host="c")
    node(tmp_path / "runs" / "another", [2, 3], host="d", start=99, endpoint="d:29500")
    shutil.copytree(first, tmp_path / "copied" / "a" / "memtrace-runs" / "x")
    shutil.copytree(second, tmp_path / "copied" / "b" / "y")
    for path in (tmp_path / "runs", first, second, tmp_path / "copied"):
        sql = opened(path)
        assert (sql(MEMBERS), sql.notes) == ([("a", 0), ("a", 1), ("b", 2), ("b", 3)], "")
    assert [run.ranks for run in list_runs(tmp_path / "runs")] == [[0, 1, 2, 3], [2, 3], [2, 3]]


def test_a_node_that_was_copied_twice_counts_once(tmp_path, opened):
    first = node(tmp_path / "runs" / "x", [0, 1], host="a")
    node(tmp_path / "runs" / "y", [2, 3], host="b", start=1)
    copies = [shutil.copytree(first, tmp_path / "runs" / name) for name in ("a copy of x", "x (2)")]
    for path in (tmp_path / "runs", first, *copies):
        assert opened(path)(MEMBERS) == [("a", 0), ("a", 1), ("b", 2), ("b", 3)]


def test_nodes_with_different_master_addresses_are_one_job_in_the_run_and_its_bundle(tmp_path, opened):
    for host, master in {"a": "localhost", "b": "a.cluster", "c": "10.0.0.1"}.items():
        node(tmp_path / "runs" / host, ["abc".index(host)], host=host, world_size=3, endpoint=f"{master}:29500")
    for rank in range(3):  # a whole job beside it, and part of one on another port
        node(tmp_path / "runs" / f"x{rank}", [rank], host=f"x{rank}", world_size=3, endpoint="x0:29500")
    node(tmp_path / "runs" / "z", [1], host="z", world_size=3, endpoint="a.cluster:29501")
    for host in "abc":
        sql = opened(tmp_path / "runs" / host)
        assert sql(MEMBERS) == [("a", 0), ("b", 1), ("c", 2)] and "different master addresses" in sql.notes
    assert command.memtrace("bundle", tmp_path / "runs" / "a", "-o", tmp_path / "bundle.zip").returncode == 0
    assert [rank for _, rank in opened(tmp_path / "bundle.zip")(MEMBERS)] == [0, 1, 2]


def test_ranks_started_by_hand_merge_and_a_missing_one_is_reported(tmp_path, opened):
    for rank in (0, 1, 3):
        node(tmp_path / f"r{rank}", [rank], host="a", start=rank)
    sql = opened(tmp_path)
    assert sql(MEMBERS) == [("a", 0), ("a", 1), ("a", 3)]
    assert "lacks rank 2." in sql.notes


def test_two_claims_to_one_rank_are_refused(tmp_path, opened):
    for name, ranks in {"a": [0, 1], "b": [2, 3], "c": [2, 3]}.items():
        node(tmp_path / name, ranks, host=name)
    with pytest.raises(MemtraceError, match="Cannot tell which nodes"):
        opened(tmp_path)


def test_two_whole_jobs_at_once_are_not_ambiguous(tmp_path, opened):
    node(tmp_path / "a", range(4), host="a")
    node(tmp_path / "b", range(4), host="b", start=1)
    assert opened(tmp_path)("SELECT DISTINCT host FROM processes") == [("b",)]


def test_one_process_directory_opens_alone(tmp_path, opened):
    sql = opened(node(tmp_path, range(4), host="a") / "process-2")
    assert sql(MEMBERS) == [("a", 2)]
    assert "ranks 0-1, 3" in sql.notes


def test_the_last_attempt_is_the_default(run, opened):
    for attempt in (0, 1):
        run.process(rank=0, attempt=attempt).alloc(100 + attempt)
    run.write()
    assert opened(run.directory)("SELECT peak_allocated_bytes FROM peaks") == [(101,)]
    assert opened(run.directory, attempt=0)("SELECT attempt, pid FROM processes") == [(0, 1000)]
    with pytest.raises(MemtraceError, match=r"no attempt 5.*0-1"):
        opened(run.directory, attempt=5)


def test_worlds_spawned_in_turn_are_attempts_that_share_their_parent(run, opened):
    parent = run.process()
    for ranks in ([0, 1], [2, 0, 1]):
        children = [run.process(rank=rank, world_size=len(ranks), parent_pid=parent.pid) for rank in ranks]
        for child in children:
            child.end()
    run.write()
    roles = "SELECT rank, role, parent_process_id FROM processes"
    assert opened(run.directory, attempt=0)(roles) == [(0, "rank", 2), (1, "rank", 2), (None, "parent", None)]
    assert [row[0] for row in opened(run.directory)(roles)] == [0, 1, 2, None]


@pytest.mark.parametrize(
    ("own", "children", "expected"),
    [
        (None, [None], [(0, "rank"), (None, "helper")]),
        (3, [3], [(3, "rank"), (None, "helper")]),
        (0, [0, 1], [(None, "parent"), (0, "rank"), (1, "rank")]),
    ],
)
def test_a_rank_belongs_to_one_process(run, opened, own, children, expected):
    parent = run.process(rank=own)
    for rank in children:
        run.process(rank=rank, parent_pid=parent.pid)
    assert opened(run.write())("SELECT rank, role FROM processes ORDER BY pid") == expected


def test_an_unclosed_trace_is_judged_by_its_pid_or_on_another_system_by_its_heartbeat(tmp_path, opened):
    def state(name, now=START_NS, **facts):
        run = Run(tmp_path / name, now=now)
        run.process(exit=None, **facts)
        return opened(run.write())("SELECT exit_state FROM processes")[0][0]

    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        here = {"pid": child.pid, "liveness": liveness(child.pid)}
        assert state("hung", **here) == "running"
        assert state("pid-reused", pid=child.pid, liveness=here["liveness"] | {"start_ticks": 1}) == "killed"
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert state("zombie", time.time_ns(), **here) == "killed"
    assert state("gone", time.time_ns(), **here) == "killed"
    assert state("elsewhere", time.time_ns()) == "running"
    assert state("silent") == "killed"
    assert state("disk-full", truncated=["facts"]) == "unknown"
    assert state("imported", mode="imported") == "unknown"


def test_an_open_trace_gives_the_same_rows_while_files_grow_appear_and_vanish(tmp_path):
    run = Run(tmp_path / "run", now=time.time_ns())
    process = run.process(exit=None)
    process.alloc(100)
    process.roll()
    process.alloc(200)
    run.write()
    growing = process.directory / "events-000001.arrows"
    whole = growing.read_bytes()
    growing.write_bytes(whole[:-40])
    with memtrace_analysis.open(run.directory) as trace:
        assert not trace._database.run.changed()
        growing.write_bytes(whole)
        (process.directory / "events-000000.arrows").unlink()
        result = trace.sql("SELECT bytes FROM allocations")
        assert result.rows[0].to_pylist() == [100]
        assert "still running" in result.notes[0]
        assert not any("arrows" in note for note in result.notes)
        assert trace._database.run.changed()
    with memtrace_analysis.open(run.directory) as trace:
        assert trace.sql("SELECT bytes FROM allocations ORDER BY ALL").rows[0].to_pylist() == [100, 200]


def test_more_ranks_than_open_files_can_be_read(run, tmp_path):
    for rank in range(150):
        run.process(rank=rank, world_size=150, gpus=[f"GPU-{rank}"]).alloc(512)
    statement = "SELECT count(*), sum(a.bytes) FROM allocations a JOIN peaks USING (process_id)"
    command = [sys.executable, "-m", "memtrace_analysis", "sql", statement, run.write(), "--format", "csv"]
    environment = os.environ | {"TORCH_MEMTRACE_CACHE": str(tmp_path)}
    done = subprocess.run(
        ["sh", "-c", 'ulimit -n 32 && exec "$@"', "sh", *command], capture_output=True, env=environment
    )
    assert (done.stdout.split()[-1:], done.stderr) == ([b"150,76800"], b"")


def test_runs_gives_the_total_and_prunes_the_oldest_but_nothing_of_the_users(tmp_path):
    old, middle, new = (
        node(tmp_path / name, [0], host="a", start=100 * n, world_size=1) for n, name in enumerate("xyz")
    )
    (old / "notes.txt").write_text("mine")
    sizes = [sum(file.stat().st_size for file in run.rglob("*.arrows")) for run in (old, middle, new)]
    assert json.loads(command.memtrace("runs", tmp_path, "--format", "json").stdout)["total_bytes"] == sum(sizes)
    assert command.memtrace("runs", tmp_path, "--prune", "5").returncode == 2
    assert "Deleted 0 runs" in command.memtrace("runs", tmp_path, "--prune", f"{sum(sizes)}B").stdout
    assert "Deleted 2 runs" in command.memtrace("runs", tmp_path, "--prune", f"{sizes[2] + 1}B").stdout
    assert (list(old.iterdir()), middle.exists()) == ([old / "notes.txt"], False)
    assert [run.path for run in list_runs(tmp_path)] == [new]


def test_a_running_job_is_not_pruned(tmp_path):
    run = Run(tmp_path / "run", now=time.time_ns())
    run.process(pid=os.getpid(), liveness=liveness(os.getpid()), exit=None)
    run.write()
    assert "Deleted 0 runs" in command.memtrace("runs", tmp_path, "--prune", "0").stdout
    assert len(list_runs(tmp_path)) == 1


def test_a_missing_heartbeat_on_another_system_may_be_a_copy_of_a_running_job(tmp_path):
    run = Run(tmp_path / "run")
    run.process(rank=0, exit=None)
    assert "killed, cause unknown, unless this trace was copied" in command.memtrace("diagnose", run.write()).stdout


@pytest.mark.parametrize(
    ("kibibytes", "status", "said"), [(2_000_000, 0, "No memory fault"), (500_000, 2, "ulimit -v")]
)
def test_under_a_limit_on_address_space_it_answers_or_says_why_not(tmp_path, kibibytes, status, said):
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (kibibytes << 10,) * 2)
    done = jobs.memtrace("diagnose", kept.extraction(tmp_path / "run", batches=2), preexec_fn=limit)
    assert done.returncode == status and said in done.stdout + done.stderr
