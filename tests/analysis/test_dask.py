"""A Dask cluster gives the same answers as local cores."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

from memtrace_analysis import MemtraceError
from memtrace_analysis.engine.relations import summarised
from memtrace_analysis.engine.summaries import workers
from support import jobs
from support.replay import random_run

QUESTIONS = ["FROM peaks", "FROM gpu_peaks", "FROM steps", "FROM site_stats", "FROM holders ORDER BY ALL"]


@pytest.fixture
def cluster(tmp_path):
    """A client of a scheduler with two workers on loopback, and the workers' processes."""
    distributed = pytest.importorskip("distributed")
    port = jobs.free_port()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.callback(jobs.end, process)
            return process

        start("scheduler", "--port", str(port))
        processes = [start("worker", f"127.0.0.1:{port}", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        client = stack.enter_context(distributed.Client(f"127.0.0.1:{port}", timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, processes


def test_answers_are_the_same_when_a_worker_is_killed_half_way(cluster, tmp_path, opened, summaries, monkeypatch):
    client, (victim, _) = cluster
    random_run(tmp_path / "run", 5, processes=8, events=3000)
    local = opened(tmp_path / "run")
    expected = [local(question) for question in QUESTIONS]
    shutil.rmtree(summaries)
    monkeypatch.setattr(summarised, "_TASK_ROWS", 0)  # a task for each file
    orphaned = []

    def kill_when_busy():
        (address,) = [address for address, pid in client.run(os.getpid).items() if pid == victim.pid]
        ready.set()
        deadline = time.monotonic() + 60
        while not orphaned and time.monotonic() < deadline:
            if any(summaries.glob("*")) and client.run(lambda dask_worker: dask_worker.state.executed_count)[address]:
                orphaned.extend(client.processing()[address])
        victim.kill()

    ready, killer = threading.Event(), threading.Thread(target=kill_when_busy)
    killer.start()
    ready.wait(60)
    remote = opened(tmp_path / "run", scheduler=client.scheduler.address)
    assert [remote(question) for question in QUESTIONS] == expected
    killer.join()
    assert orphaned


def test_an_absent_scheduler_is_explained(run, opened, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    run.process().alloc(1)
    with pytest.raises(MemtraceError, match="No Dask scheduler answers"):
        opened(run.write(), scheduler=f"127.0.0.1:{jobs.free_port()}")("FROM peaks")
