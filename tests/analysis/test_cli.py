"""The command, as a user runs it."""

import contextlib
import csv
import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from memtrace_analysis import cli
from memtrace_analysis.cli import failures
from support import jobs
from torch_memtrace import __version__

HOSTILE = ["<script>x</script>", "=cmd()", "[red]a[/] :smile:", "\x1b[2J", "a|b `c` *d* _e_ ![f](g)"]
COMMAND = [sys.executable, "-m", "memtrace_analysis"]


def invoke(*arguments, columns=80):
    return CliRunner().invoke(cli.build_app(["sql", "runs"]), list(map(str, arguments)), env={"COLUMNS": str(columns)})


@pytest.fixture
def trace(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_MEMTRACE_CACHE", str(tmp_path / "cache"))
    process = run.process(rank=0, world_size=2, label="nightly")
    for module in HOSTILE:
        process.alloc(3 << 19, process.site(module=module))
    return run.write()


def test_text_stays_text_in_every_format(trace):
    def output(name):
        return invoke("sql", "SELECT module, bytes FROM allocations ORDER BY allocation_id", trace, "--format", name)

    shown = [text.replace("\x1b", "\\x1b") for text in HOSTILE]
    document = json.loads(output("json").stdout)
    assert document["rows"] == [{"module": module, "bytes": 3 << 19} for module in HOSTILE]
    assert "lacks rank 1" in document["notes"][0]

    table = output("table").stdout
    assert all(text in table for text in [*shown, "1.5 MiB", "Note: The trace lacks rank 1"])

    as_csv = output("csv")
    assert [row["module"] for row in csv.DictReader(io.StringIO(as_csv.stdout))] == [shown[0], "'=cmd()", *shown[2:]]
    assert "lacks rank 1" in as_csv.stderr

    cells = [
        token.children for token in MarkdownIt().enable("table").parse(output("markdown").stdout) if token.children
    ]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert [cell[0].content for cell in cells[2:12:2]] == shown


@pytest.mark.parametrize(
    "statement", ["FROM allocations", "FROM allocations LIMIT 1", "SELECT 1 AS n, repeat('x', 300)"]
)
def test_a_wide_table_fits_the_terminal_and_loses_no_column(trace, statement):
    lines = invoke("sql", statement, trace).stdout.partition("Note:")[0].splitlines()
    assert max(map(len, lines)) <= 80
    (row, *_) = json.loads(invoke("sql", statement, trace, "--format", "json").stdout)["rows"]
    assert all(column in "".join(lines) for column in row)
    assert "…" not in "".join(lines)


def test_runs_lists_each_run_with_a_path_that_opens_it(trace):
    (row,) = json.loads(invoke("runs", trace.parent, "--format", "json").stdout)["rows"]
    assert (row["path"], row["label"], row["missing_ranks"], row["exit_state"]) == (str(trace), "nightly", [1], "clean")
    assert "1 of 2" in invoke("runs", trace.parent).stdout
    named = trace.rename(trace.with_name("20261225-091500-nightly-4f2a9c1e"))
    assert named.name in invoke("runs", trace.parent, columns=70).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "SELECT 1"], "There is no trace in memtrace-runs. Record one with: TORCH_MEMTRACE=1"),
        (["sql", "SELECT 1", "nowhere"], "nowhere does not exist"),
        (["sql", "SELECT 1", "empty"], "empty is empty"),
        (["sql", "SELECT 1", "other"], "holds no trace, only notes.txt"),
        (["sql", "SELECT 1", "runs/run/process-0/facts-000000.arrows"], "Give the run's directory"),
        (["sql", "SELECT 1", ""], "the path is empty"),
        (["sql", "SELEKT", "runs"], "syntax error"),
        (["sql"], "Give one SELECT"),
        (["runs", "empty"], "There are no runs in empty"),
        (["runs", "--unknown"], "No such option"),
        (["sql", "SELECT 1", "--attempt", "first"], "--attempt"),
    ],
)
def test_bad_input_gets_one_clear_message(trace, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TORCH_MEMTRACE_DIR", raising=False)
    (tmp_path / "empty").mkdir(), (tmp_path / "other").mkdir(), (tmp_path / "other" / "notes.txt").write_text("hello")
    result = invoke(*arguments, columns=200)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    as_json = invoke(*arguments, "--format=JSON", columns=200)
    assert (as_json.exit_code, as_json.stderr) == (2, result.stderr)
    assert message in json.loads(as_json.stdout)["error"]


def test_a_bug_exits_with_3_and_no_traceback():
    app = typer.Typer()
    app.command(cls=failures.Command)(lambda: 1 // 0)
    result = CliRunner().invoke(app, [])
    assert result.exit_code == 3
    assert result.stderr.startswith("memtrace: internal error: ZeroDivisionError")


def test_the_installed_command_has_a_version_and_completes_its_subcommands():
    assert jobs.memtrace("--version").stdout == f"memtrace {__version__}\n"
    asked = {"_MEMTRACE_COMPLETE": "complete_bash", "COMP_WORDS": "memtrace sq", "COMP_CWORD": "1"}
    assert jobs.memtrace(env=asked).stdout.split() == ["sql"]


def test_a_query_imports_nothing_heavy(trace):
    done = subprocess.run(
        [sys.executable, "-v", *COMMAND[1:], "sql", "FROM holders", trace], capture_output=True, text=True
    )
    assert "import 'duckdb'" in done.stderr
    assert not [name for name in ("torch", "numpy", "pandas", "pyarrow.dataset") if f"import '{name}'" in done.stderr]


def test_reading_events_never_makes_arrow_search_for_a_missing_package(tmp_path):
    """Arrow tries to import dateutil for each value whose type it must infer, and a plain install has none."""
    shutil.unpack_archive(jobs.ROOT / "tests" / "data" / "trace-v2.tar.xz", tmp_path / "trace")
    program = """
import sys, threading
class Missing:
    def find_spec(self, name, *_):
        if name == "dateutil":
            print("searched in", threading.current_thread().name, file=sys.stderr)
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Missing())
from memtrace_analysis import cli
from memtrace_analysis.cli import failures
cli.main()
"""
    command = [sys.executable, "-c", program, "diagnose", tmp_path / "trace"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TORCH_MEMTRACE_CACHE": tmp_path})
    assert done.returncode == 0, done.stderr
    assert "searched in memtrace" not in done.stderr  # the threads that read the files


@pytest.mark.parametrize("output", ["table", "csv"])
def test_a_closed_pipe_is_quiet(trace, output):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*COMMAND, "sql", "FROM range(99999)", trace, "--format", output], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_slow_work_shows_a_bar_and_ctrl_c_ends_it_cleanly(trace, tmp_path):
    slow_disk = (
        "import time; from memtrace_analysis import cli; from memtrace_analysis.engine.summaries import scan; "
        "scan._load = lambda *a, load=scan._load: time.sleep(1) or load(*a); cli.main()"
    )
    (scratch := tmp_path / "scratch").mkdir()
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "TMPDIR": str(scratch)}
    process = subprocess.Popen(
        [sys.executable, "-c", slow_disk, "sql", "FROM peaks", trace],
        stderr=theirs,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    os.close(theirs)
    shown = b""
    while b"Reading events" not in shown:
        shown += os.read(ours, 4096)
    process.send_signal(signal.SIGINT)
    with contextlib.suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert process.wait() == 130
    assert b"Traceback" not in shown
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("runs TRACE >&-", 0),
        ("sql 'FROM processes' TRACE --format csv <&- >&- 2>&-", 0),
        ("sql nonsense TRACE 2>/dev/full", 2),
        ("sql 'FROM processes' TRACE >/dev/full", 2),
        ("--help >/dev/full", 2),
    ],
)
def test_a_closed_or_full_stream_is_no_internal_error(trace, arguments, status):
    done = subprocess.run(
        ["sh", "-c", f'"$@" {arguments.replace("TRACE", str(trace))}', "sh", *COMMAND], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (status, "")
    assert len(done.stderr.splitlines()) == (" >/dev/full" in arguments)
