"""One command is one run: jobs with launchers, workers and helpers, and how each of them can end."""

import subprocess
import sys
import threading
import time

import pytest

import memtrace_analysis
from analysis.test_runs import liveness
from memtrace_analysis.findings import kind_names, requirements
from memtrace_analysis.readers import runs
from memtrace_analysis.readers.liveness import WaitBudget
from memtrace_analysis.readers.processes import read_process
from memtrace_analysis.readers.writing import write_facts
from support.command import memtrace
from support.diagnoses import diagnosed, kinds, only_problem
from support.jobs import MIB
from support.synthetic import Run

CRASH = {"exit": {"state": "exception", "type": "ValueError", "file": "job.py", "line": 9}, "exit_status": 1}
KILL = {"exit": None, "exit_status": -9}
TERMINATION = {"exit": None, "exit_status": -15}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


def train(process, leak=False, device=-1):
    site = process.site(line=7)
    for _ in range(30):
        block = process.alloc(2 * MIB, site, device)
        if not leak:
            process.free(block)
        process.step()
        process.window(device)
    return process


def idle(process):
    process.alloc(16, process.site(), -1)
    return process


def launched(run, parent=None, leak=False, **facts):
    launcher = idle(run.process(gpus=(), script="launch.py", **parent or {}))
    train(run.process(gpus=(), script="/w/job.py", started_by=launcher.pid, parent_pid=7, **facts), leak).end()
    return run.write()


def command(*arguments):
    result = memtrace(*arguments)
    return result.returncode, result.stdout + result.stderr


def places(run):
    found = runs.find_run(run.write())
    assert found.attempts == (0,)
    return [process.rank for process in sorted(found.processes, key=lambda process: process.started_ns)]


def joined(process):
    process.row("groups", group_name="0")
    return process


def test_a_leak_in_a_launched_job_names_its_script_and_pid(run):
    trace = launched(run, leak=True)
    finding = only_problem("leak", trace)
    assert finding.title.startswith("Process 1001 (job.py) leaks 2 MiB per step")
    for question in ("top allocations", "peak", "leaks", finding.question):
        assert "1001" in command("query", question, trace)[1], question
    assert "process 1001 (job.py) peaked at 60 MiB" in command("check", trace, "--max-peak", "1MiB")[1]


def test_the_workers_of_a_pool_are_one_run_without_ranks(run):
    for _ in range(2):
        train(run.process(gpus=(), pool_worker=True, parent_pid=7, rank=0), leak=True)
    assert places(run) == [None, None]
    assert only_problem("leak", run.directory).title.startswith(
        "Process 1000 (train.py) and process 1001 (train.py) leak"
    )
    assert command("check", run.directory, "--max-peak", "1GiB")[0] == 0
    assert command("bundle", run.directory, "-o", run.directory.parent / "b.zip")[0] == 0


@pytest.mark.parametrize(
    "parent",
    [{}, {"exit_status": 1}, {"exit": {"state": "exception", "type": "CalledProcessError"}}],
    ids=["ignored", "passed on", "raised"],
)
def test_the_end_of_a_launched_job_is_reported_whatever_its_launcher_makes_of_it(tmp_path, parent):
    killed = launched(Run(tmp_path / "killed"), parent, **KILL)
    assert only_problem("killed", killed).title.startswith("Process 1001 (job.py) was killed (signal SIGKILL)")
    crashed = launched(Run(tmp_path / "crashed"), parent, **CRASH)
    assert "ended with ValueError on process 1001 (job.py) at job.py:9" in " ".join(diagnosed(crashed).notes)
    status, output = command("check", crashed, "--max-peak", "1GiB")
    assert (status, "the job died: process 1001 (job.py) ended with ValueError" in output) == (1, True)


@pytest.mark.parametrize(("work", "ending"), [(idle, CRASH), (idle, KILL), (train, TERMINATION)])
def test_a_small_helper_or_a_dismissed_worker_leaves_its_parent_healthy(run, work, ending):
    parent = train(run.process(gpus=()))
    work(run.process(gpus=(), started_by=parent.pid, **ending))
    assert kinds(run.write()) == []
    assert not [note for note in diagnosed(run.directory).notes if "ended" in note]
    assert command("check", run.directory, "--max-peak", "1GiB", "--fail-on", "any")[0] == 0


@pytest.mark.parametrize(
    ("ending", "why"),
    [
        ({"exit": {"state": "exception", "type": "OutOfMemoryError"}}, "OutOfMemoryError"),
        ({"exit_status": 3}, "exit code 3"),
        ({"exit": {"state": "unknown"}, "exit_status": -11}, "signal SIGSEGV"),
    ],
)
def test_a_job_that_died_passes_no_check_and_is_no_baseline(tmp_path, ending, why):
    good, dead = Run(tmp_path / "good"), Run(tmp_path / "dead")
    train(good.process(), device=0), train(dead.process(**ending), device=0)
    flags = ["--max-peak", "1GiB", "--fail-on", "leak", "--baseline", good.write()]
    status, output = command("check", dead.write(), *flags)
    assert (status, output.count(f"the job died: rank 0 ended with {why}"), "passed" in output) == (1, 3, False)
    assert f"The job ended with {why} on rank 0" in " ".join(diagnosed(dead.directory).notes)
    assert command("check", good.directory, "--baseline", dead.directory)[0] == 3


def test_a_helper_neither_hides_a_rank_nor_starts_an_attempt(run):
    world = {"world_size": 2, "endpoint": "node:1"}
    first = joined(run.process(rank=0, **world))
    joined(run.process(rank=1, started_by=first.pid, **world))  # as Lightning starts its peers
    run.process(rank=0, started_by=first.pid, **world)
    run.process(rank=1, script="prepare.py", **world)  # started by the same shell
    for rank in range(3):
        joined(run.process(rank=rank, world_size=3, started_by=first.pid))
    assert places(run) == [0, 1, None, None, None, None, None]


@pytest.mark.parametrize("pid", [1000, 1001], ids=["exec", "subprocess"])
def test_a_wrapper_hands_its_rank_to_the_program_that_joins_the_group(run, pid):
    run.process(rank=1, world_size=2)
    joined(run.process(rank=1, world_size=2, pid=pid, started_by=1000))
    assert places(run) == [None, 1]


def test_a_reader_waits_for_the_writer_but_not_for_ever(run):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as writer:
        identity = liveness(writer.pid)
        gone = {"pid": writer.pid, "liveness": identity | {"start_ticks": 1}}
        process = run.process(writer={"pid": writer.pid, "start_ticks": identity["start_ticks"]}, **gone)
        closed, process.facts["exit"] = process.facts | {"exit_status": 3}, None
        run.write()
        budget = WaitBudget(0.02)
        assert read_process(process.directory, budget).exit_state == "running"
        assert budget.seconds <= 0

        def finish():
            write_facts(process.directory, closed, time.time_ns())
            writer.kill()

        threading.Timer(0.1, finish).start()
        with memtrace_analysis.open(run.directory) as trace:
            rows = trace.sql("SELECT exit_state, exit_status FROM processes").rows.to_pylist()
    assert rows == [{"exit_state": "clean", "exit_status": 3}]


def test_every_kind_declares_what_it_needs():
    assert tuple(requirements.REQUIREMENTS) == kind_names()


@pytest.mark.parametrize(
    ("key", "device", "found"), [("cuda_allocations", 0, False), ("cpu_tensors", -1, False), ("cpu_tensors", 0, True)]
)
def test_what_a_missing_hook_would_show_is_neither_found_nor_ruled_out(run, key, device, found):
    train(run.process(missing={key: "no hook"}), leak=True, device=device)
    diagnosis = diagnosed(run.write())
    assert ("leak" in kinds(run.directory), "leak" in diagnosis.unchecked) == (found, not found)
    assert command("check", run.directory, "--fail-on", "leak")[0] == (1 if found else 3)


def test_a_job_without_gpus_misses_only_the_hooks_for_the_cpu(tmp_path):
    for key, status in (("cuda_allocations", 0), ("cpu_tensors", 3)):
        train((run := Run(tmp_path / key)).process(gpus=(), missing={key: "no hook"}))
        assert command("check", run.write())[0] == status


def test_blocks_that_were_not_seen_are_not_taken_for_fragmentation(tmp_path):
    for name, missing in (("whole", None), ("partial", {"cuda_allocations": "no hook"})):
        process = (run := Run(tmp_path / name)).process(
            missing=missing, exit={"state": "exception", "type": "OutOfMemoryError"}
        )
        process.alloc(MIB, process.site(), address=process.segment(15 << 30)["address"])
        process.oom(2 << 30, process.site(), device_free_bytes=MIB)
        summaries = " ".join(finding.summary for finding in diagnosed(run.write()).findings)
        assert ("fragmented" in summaries, "fragmentation" in kinds(run.directory)) == (not missing, not missing)


def test_samples_without_mallocs_figures_neither_make_nor_hide_growth(tmp_path):
    for name, grows in (("level", 0), ("growing", 8 * MIB)):
        process = (run := Run(tmp_path / name)).process(gpus=())
        for step in range(60):
            process.step()
            process.window(-1)
            used, free = 100 * MIB + step * grows, 100 * MIB
            known = {"malloc_used_bytes": used, "malloc_free_bytes": free} if step % 10 >= step // 6 else {}
            resident = dict.fromkeys(("rss_bytes", "private_bytes"), used + free)
            process.row("host_samples", role="self", pid=process.pid, step=step, tensor_bytes=0, **resident | known)
        assert kinds(run.write()) == (["host_growth"] if grows else [])


def test_two_jobs_that_one_script_starts_side_by_side_are_never_mixed(run):
    sweep = idle(run.process(gpus=(), script="sweep.py"))
    for endpoint, rank in [("a:1", 0), ("a:2", 1), ("a:2", 0), ("a:1", 1)]:
        joined(train(run.process(gpus=(), started_by=sweep.pid, rank=rank, world_size=2, endpoint=endpoint)))
    trace = run.write()
    members = [[p for p in runs.find_run(trace, attempt).processes if p.rank is not None] for attempt in (0, 1)]
    assert [[(p.text("endpoint"), p.rank) for p in job] for job in members] == [
        [("a:1", 0), ("a:1", 1)],
        [("a:2", 0), ("a:2", 1)],
    ]
