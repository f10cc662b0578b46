"""One command is one run, whatever processes it starts and however they end."""

import json
import os
import shutil
import subprocess

import pytest

import memtrace_analysis
from support import jobs
from support.command import memtrace
from support.traces import memtrace_lines, rows, values

HARM = jobs.JOBS / "harm"
RESTRICTED = jobs.ROOT / "tests" / "support" / "restricted.py"
# From 6.15 the kernel tells an onlooker how a process ended even after its parent has collected it.
KERNEL_TELLS = hasattr(os, "pidfd_open") and tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 15)


def problems(job):
    with memtrace_analysis.open(job.trace) as trace:
        return [finding for finding in trace.diagnose().findings if finding.severity != "info"]


def leak_line(script):
    return jobs.line_of(script, "output = model(")


@pytest.mark.parametrize("role", ["job-with-helper", "launcher"])
@pytest.mark.soak
def test_a_program_started_through_a_shell_joins_the_run_and_hides_nothing(record, role):
    script = HARM / "subprocess_job.py"
    job = record(script, role)
    assert len(job.runs) == len(memtrace_lines(job)) == 1
    assert values(job, "SELECT parent_process_id FROM processes ORDER BY started_ns") == [None, 0]
    assert [(finding.kind, finding.line) for finding in problems(job)] == [("leak", leak_line(script))]


@pytest.mark.core
def test_forked_children_that_train_are_recorded_from_their_first_op(record):
    script = HARM / "forked_workers.py"
    job = record(script)
    assert [(finding.kind, finding.line) for finding in problems(job)] == [("leak", leak_line(script))]
    weights = (
        "SELECT count(DISTINCT process_id), min(line) FROM allocations WHERE owner = 'weight' AND op = 'aten::empty'"
    )
    assert values(job, weights) == [(2, jobs.line_of(script, "torch.nn.Linear"))]
    assert values(job, "SELECT DISTINCT exit_state FROM processes") == ["clean"]


def test_a_crash_is_a_crash_with_pytest_imported(record):
    job = record(HARM / "crash_with_pytest_imported.py", check=False)
    assert values(job, "SELECT exit_state, exit_type FROM processes") == [("exception", "ValueError")]
    assert jobs.memtrace("check", job.trace, "--max-peak", "1GiB").returncode == 1


def test_a_failing_test_is_no_crash_of_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text("import torch\ndef test_it(): assert torch.ones(1) == 2\n")
    job = jobs.run(tmp_path, "-m", "pytest", "test_it.py", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, check=False)
    assert values(job, "SELECT exit_state, exit_type FROM processes") == [("clean", None)]
    assert values(job, "SELECT exit_status FROM processes") == [1]


@pytest.mark.parametrize("ending, processes", [("pool", (1, 2)), ("exec", (1,)), ("exit", (1,))])
def test_an_ordinary_end_without_python_s_clean_up_is_no_kill(record, ending, processes):
    job = record(HARM / "pool_exit.py", ending)
    states = values(job, "SELECT exit_state FROM processes")
    assert len(job.runs) == 1 and len(states) in processes
    assert set(states) <= ({"clean"} if KERNEL_TELLS or ending != "pool" else {"clean", "unknown"})
    assert problems(job) == []


@pytest.mark.core
def test_each_way_to_end_is_told_from_the_others(record):
    job = record(HARM / "endings.py")
    names = {int(pid): name for pid, _, name in (line.partition(" ") for line in job.stdout.splitlines())}
    found = {names.get(row["pid"]): (row["exit_state"], row["exit_status"]) for row in rows(job, "FROM processes")}
    certain = {None: ("clean", None), "_exit(3)": ("clean", 3)}
    certain |= dict.fromkeys(["_exit(0)", "exec", "native exec"], ("clean", None))
    told = {"failed exec, then SIGKILL": ("killed", -9), "SIGTERM": ("killed", -15), "daemon": ("clean", None)}
    assert {name: found[name] for name in certain} == certain
    if KERNEL_TELLS:
        assert {name: found[name] for name in told} == told
    assert found["SIGTERM"][0] == found["failed exec, then SIGKILL"][0] == "killed" != found["daemon"][0]


def test_a_job_that_died_of_an_oom_below_the_limit_fails_the_check(tmp_path):
    (tmp_path / "job.py").write_text("import torch\nx = torch.ones(9, device='cuda')\nx.new_empty(1 << 40)\n")
    job = jobs.run(tmp_path, "job.py", gpus=1, check=False)
    result = jobs.memtrace("check", job.trace, "--max-peak", "1GiB", "--format", "json")
    assert result.returncode == 1 and "OutOfMemoryError" in json.dumps(json.loads(result.stdout))


@pytest.mark.parametrize("status", [0, 1])
def test_the_exit_status_is_known_and_memory_stays_low_on_a_kernel_that_offers_less(record, status):
    job = record(RESTRICTED, jobs.JOBS / "recorder" / "many_rows.py", status, check=False)
    assert job.returncode == memtrace("check", job.trace, "--max-peak", "1GiB").returncode == status
    assert job.truth[0]["shared"] < 32 * jobs.MIB


def test_an_unknown_exit_status_is_no_success(record, tmp_path):
    job = record(RESTRICTED, jobs.JOBS / "recorder" / "many_rows.py", 1, check=False)
    run = shutil.copytree(job.runs[0], tmp_path / "run", ignore=shutil.ignore_patterns("exit-status"))
    assert memtrace("check", run, "--max-peak", "1GiB").returncode in (1, 3)  # 1 if the writer looked in time


def test_git_ignores_the_runs(record):
    job = record(HARM / "pool_exit.py", "exit")
    subprocess.run(["git", "init", "--quiet"], cwd=job.directory, check=True)
    listed = subprocess.check_output(["git", "status", "--short"], cwd=job.directory, text=True)
    assert "stdout" in listed and "memtrace-runs" not in listed
