"""memtrace top, beside running jobs and on finished ones."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import sys
import termios
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_analysis.live import watch
from memtrace_analysis.live.screen import Screen
from support import jobs
from support.command import memtrace
from support.jobs import MIB
from support.synthetic import Run

HERE, WATCHED = jobs.JOBS / "recorder", jobs.JOBS / "watched.py"
TOP = [sys.executable, "-m", "memtrace_analysis", "top"]
FIGURES = ("step", "allocated_bytes", "reserved_bytes", "peak_allocated_bytes", "capacity_bytes", "free_bytes")
NO_COMPILER = {"CXX": "no-such-compiler", "TORCH_MEMTRACE_CACHE": "empty-cache"}
FINISHED = {
    "ddp": lambda record: record(HERE / "ddp.py", "intrude", gpus=2, ranks=2),
    "data_parallel": lambda record: record(HERE / "data_parallel.py", gpus=2),
    "random": lambda record: record(HERE / "random_blocks.py", 1, "pool", gpus=1),
    "paused": lambda record: record(HERE / "pauses.py", gpus=1, env={"TORCH_MEMTRACE": None}),
    "fallback": lambda record: record(HERE / "random_blocks.py", 4, gpus=1, env=NO_COMPILER),
}


def once(trace):
    return json.loads(memtrace("top", "--once", "--format", "json", trace).stdout)["rows"]


def wait_for(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Terminal:
    """`memtrace top` in 80 columns and 24 lines."""

    def __init__(self, directory):
        self.ours, self.theirs = pty.openpty()
        fcntl.ioctl(self.theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        env = jobs.environment(TORCH_MEMTRACE=None, TERM="xterm-256color", COLUMNS=None, LINES=None)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        self.process, self.output = subprocess.Popen(TOP, cwd=directory, env=env, **streams), b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while content := os.read(self.ours, 1 << 16):
                self.output += content

    def shows(self, *texts):
        """The latest picture, once it has them all."""

        def look():
            latest = re.split(r"\x1b\[H|\x1b\[\?1049l", self.output.decode(errors="replace"))[-1]
            picture = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", latest)
            return all(text in picture for text in texts) and picture

        return wait_for(look)


def test_it_waits_for_four_ranks_and_follows_them_through_a_leak_a_hang_and_a_kill(tmp_path, run):
    run.process(rank=0).alloc(1)
    trace = tmp_path / "job" / "memtrace-runs"
    shutil.copytree(run.write(), trace / "yesterday")
    with contextlib.ExitStack() as started:
        terminal = Terminal(trace.parent)
        started.callback(jobs.end, terminal.process)
        terminal.shows("Waiting for a job")
        job = jobs.start(trace.parent, WATCHED, gpus=4)
        started.callback(jobs.end, job)

        picture = terminal.shows("+1 MiB/step", "Largest holders on cuda:2 of rank 2", "clone", "q: quit")
        assert re.search(rf"MiB +unknown +watched.py:{jobs.line_of(WATCHED, 'kept.append')} +clone", picture)
        assert max(map(len, picture.splitlines())) <= 80 and len(picture.splitlines()) == 24

        (trace.parent / "hang").touch()
        waiting = f"waiting in all_reduce at watched.py:{jobs.line_of(WATCHED, 'all_reduce')}"
        terminal.shows(waiting, "no step for", "Largest holders on cuda:1 of rank 1")
        os.write(terminal.ours, b"\x1b[A")
        terminal.shows("Largest holders on cuda:0 of rank 0")
        wait_for(lambda: [row["state"] for row in once(trace)] == ["waiting", "stalled", "waiting", "waiting"])
        truths = [json.loads((trace.parent / f"truth-{rank}").read_text()) for rank in range(4)]
        for rank, (row, truth) in enumerate(zip(once(trace), truths, strict=True)):
            assert (row["rank"], row["device"], row["growth_bytes_per_step"]) == (
                rank,
                f"cuda:{rank}",
                MIB * (rank == 2),
            )
            assert {name: row[name] for name in FIGURES[:-1]} == {name: truth[name] for name in FIGURES[:-1]}
            assert sum(row["categories"].values()) == truth["allocated_bytes"]
            assert row["categories"]["parameter"] == 8 * (1024 + 1) * 1024 * 4
        wait_for(lambda: [row["free_bytes"] for row in once(trace)] == [truth["free_bytes"] for truth in truths])

        os.kill(truths[1]["pid"], signal.SIGKILL)
        assert terminal.process.wait(120) == 0
        terminal.shows("The job failed", "Rank 1: killed by SIGKILL", "Ranks 0, 2-3: raised RuntimeError", "diagnose")
        assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


@pytest.mark.parametrize("name", FINISHED)
def test_the_summary_has_the_allocators_figures_and_agrees_with_the_events(record, tmp_path, name):
    job = FINISHED[name](record)
    without_events, without_summaries = (
        shutil.copytree(job.trace, tmp_path / str(number), ignore=shutil.ignore_patterns(pattern))
        for number, pattern in enumerate(["events-*", "summary"])
    )
    rows = once(without_events)
    assert {(row["pid"], row["device"]): (row["allocated_bytes"], row["peak_allocated_bytes"]) for row in rows} == {
        (process["pid"], device): (sum(size for _, size, _ in figures["live"]), figures["peak_allocated_bytes"])
        for process in job.truth
        for device, figures in process["allocator"].items()
    }
    same = ("rank", "device", "categories", "growth_bytes_per_step", *FIGURES)
    for row, rebuilt in zip(rows, once(without_summaries), strict=True):
        assert {key: row[key] for key in same} == {key: rebuilt[key] for key in same}


@pytest.mark.parametrize("name", ["ddp", "data_parallel"])  # the ranks of the first share a GPU
def test_runs_has_the_peak_of_the_fullest_gpu(record, name):
    job = FINISHED[name](record)
    (row,) = json.loads(memtrace("runs", job.trace, "--format", "json").stdout)["rows"]
    query = "SELECT max(allocated_bytes) AS peak FROM gpu_peaks"
    assert [{"peak": row["peak_allocated_bytes"]}] == json.loads(
        memtrace("sql", query, job.trace, "--format", "json").stdout
    )["rows"]
    own = [figures["peak_allocated_bytes"] for process in job.truth for figures in process["allocator"].values()]
    assert row["peak_allocated_bytes"] >= max(own)


def test_runs_adds_up_the_processes_on_one_gpu_only_while_they_overlap(run):
    first, second = run.process(rank=0), run.process(rank=1)
    first.free(first.alloc(5 * MIB))
    first.alloc(3 * MIB), second.alloc(4 * MIB), second.alloc(100 * MIB, device=-1)
    assert re.search(r"\b7 MiB", memtrace("runs", run.write()).stdout)


@pytest.fixture(scope="module")
def damaged(record, tmp_path_factory):
    trace = shutil.copytree(FINISHED["random"](record).trace, tmp_path_factory.mktemp("damaged") / "runs")
    (summary,) = trace.glob("*/*/summary")
    return trace, summary, summary.read_bytes(), once(trace)


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_damaged_summary_is_not_believed(damaged, share):
    trace, summary, content, expected = damaged
    at = int(share * len(content))
    summary.write_bytes(content[:at] + (bytes([content[at] ^ 4]) + content[at + 1 :] if share > 0.2 else b""))
    assert [row["categories"] for row in once(trace)] == [row["categories"] for row in expected]


@pytest.fixture(scope="module")
def many_ranks(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("many") / "run")
    for rank in range(32):
        process = run.process([f"GPU-{rank}"], rank=rank, world_size=32, script="\x1b[2J[red]a.py")
        process.alloc((999 if rank == 7 else 500) * MIB, process.site(file="\x1b[2J.py", op="[/]" + "x" * 90))
    return watch.one_frame(run.write(), None)


def test_ranks_that_are_alike_share_a_row_and_names_stay_text(many_ranks):
    lines = Screen().draw(many_ranks, 80).plain.splitlines()
    assert lines[0].startswith("\\x1b[2J[red]a.py") and "\x1b" not in "".join(lines)
    assert re.fullmatch(r" *999 MiB +unknown +\\x1b\[2J.py:1 +\[/\]x+…", lines[-1])
    assert [line.split()[0] for line in lines if re.search(r"MiB +-", line)] == ["0-6,8-31", "7"]


@given(st.integers(20, 200), st.integers(16, 60), st.lists(st.sampled_from([-1, 1, 9]), max_size=6), st.booleans())
def test_the_picture_fits_any_terminal_and_shows_the_selected_row(many_ranks, width, height, moves, shows_all):
    screen = Screen()
    screen.shows_all = shows_all
    for move in moves:
        screen.move(many_ranks, move)
    lines = screen.draw(many_ranks, width, height).plain.split("\n")
    assert len(lines) == height and max(map(len, lines)) <= width
    assert sum(line.startswith(">") for line in lines) == 1


def test_a_finished_run_is_shown_once_and_a_missing_one_is_an_error_only_with_once(record, tmp_path):
    job = FINISHED["ddp"](record)
    assert "The job finished" in memtrace("top", job.trace).stdout
    (line,) = memtrace("top", job.trace, "--format", "json").stdout.splitlines()
    assert json.loads(line)["exit_state"] == "clean"
    assert memtrace("top", "--once", tmp_path / "absent").returncode == 2
    assert "Add --once" in memtrace("top", job.trace, "--format", "csv").stderr


@pytest.mark.parametrize("archive", ["trace-v1-all-tables.tar.xz", "bundle-v1.zip"])
def test_a_released_trace_has_a_frame(archive, tmp_path):
    trace = jobs.ROOT / "tests" / "data" / archive
    if trace.suffix != ".zip":
        shutil.unpack_archive(trace, trace := tmp_path / "unpacked")
    query = "SELECT rank, device, peak_allocated_bytes FROM peaks WHERE device LIKE 'cuda%' ORDER BY process_id, device"
    expected = json.loads(memtrace("sql", query, trace, "--format", "json").stdout)["rows"]
    assert [{key: row[key] for key in expected[0]} for row in once(trace)] == expected
