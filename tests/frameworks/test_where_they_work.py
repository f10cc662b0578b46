"""At the end of a failed job, in a real notebook kernel, and under pytest."""

import re
import subprocess
import sys

import pytest
from jupyter_client.manager import start_new_kernel

import memtrace_analysis
from support import jobs, kept

HOARDER = jobs.JOBS / "frameworks" / "hoarder.py"


def last_words(job):
    lines = job.stderr.splitlines()
    return lines[max(n for n, text in enumerate(lines) if not text.startswith("memtrace:")) + 1 :]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_job_that_dies_of_an_oom_ends_with_the_cause_and_the_fix_once(record, ranks):
    job = record(HOARDER, gpus=2, ranks=ranks, check=False, env={"TORCH_MEMTRACE_EXPLAIN": None})
    *explanation, command = last_words(job)
    # torchrun may end the slower rank before that has printed.
    assert job.returncode == 1 and job.stdout in ("training\n", "training\n" * (ranks or 1))
    assert command.endswith("next, run: memtrace diagnose") and job.stderr.count("memtrace: Rank") <= 1
    # On a crowded machine the analysis may take longer than the job waits, and then the command alone is given.
    said = "\n".join(explanation) or subprocess.getoutput(again(job))
    assert "ran out of memory on" in said and re.search(r"Fix: .*history", said)


def again(job):
    (run,) = job.runs
    (run / "explained-0").unlink()
    return f"{sys.executable} -c 'from memtrace_analysis.embedded.oom_summary import main; main()' {run}"


def test_results_convert_to_data_frames_and_draw_as_text_that_stays_text(tmp_path):
    with memtrace_analysis.open(kept.extraction(tmp_path / "run", features="<script>features", dies=True)) as trace:
        results = [trace.query("keepers"), trace.diagnose(), trace.sql("SELECT * FROM keepers")]
        answer = trace.query("top allocations by block")
    for result in results:
        assert "&lt;script&gt;features" in result._repr_html_() and "<script" not in result._repr_html_()
        assert len(result.to_pandas()) == len(result.to_polars()) == len(result.rows) > 0
    assert answer.to_pandas()["line"].dtype == "Int64"


class Kernel:
    def __init__(self, client):
        self._client = client

    def run(self, code):
        """The reply's status, and what the cell showed, by kind."""
        shown = {}

        def keep(message):
            content = message["content"]
            for kind, data in content.get("data", {}).items():
                shown[f"{message['msg_type']} {kind}"] = data
            if message["msg_type"] == "error":
                shown["error"] = f"{content['ename']}: {content['evalue']}"

        reply = self._client.execute_interactive(code, output_hook=keep, timeout=300)
        return reply["content"]["status"], shown


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    env = jobs.environment(TORCH_MEMTRACE=None, CUDA_VISIBLE_DEVICES="", IPYTHONDIR=folder / "ipython")
    manager, client = start_new_kernel(cwd=folder, env=env, startup_timeout=120)
    opened = Kernel(client)
    try:
        assert opened.run("%load_ext torch_memtrace\nimport torch\nMIB = 1 << 18")[0] == "ok"
        yield opened
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_cell_shows_its_holders_by_the_cells_number_and_keeps_its_value(kernel):
    status, shown = kernel.run(
        "%%memtrace\nsmall = torch.ones(3 * MIB)\nlarge = torch.ones(40 * MIB)\nlen(small) // MIB"
    )
    assert (status, shown["execute_result text/plain"]) == ("ok", "3")
    assert re.search(r"40 MiB.*In\[\d+\]:3</td>", shown["display_data text/html"])
    assert "43 MiB in tensors" in shown["display_data text/plain"]


def test_what_the_notebook_keeps_by_itself_is_named(kernel):
    kernel.run("import torch_memtrace, memtrace_analysis\ntorch_memtrace.start()")
    kernel.run("torch.ones(7 * MIB)")
    kernel.run("named = torch.ones(9 * MIB)\nnamed")
    kernel.run("def fail():\n    inside = torch.ones(11 * MIB)\n    raise ValueError\nfail()")
    _, shown = kernel.run("torch_memtrace.stop()\nmemtrace_analysis.open().query('keepers', at='end')")
    text = re.sub(" +", " ", shown["execute_result text/plain"])
    assert re.search(r"7 MiB \S+ 1 Out\[\*\] ", text) and re.search(r"9 MiB \S+ 1 named ", text)
    assert re.search(r"11 MiB \S+ 1 sys\.last_value\S* traceback", text) and "%reset -f out" in text


def test_a_cell_that_fails_still_fails_and_a_bad_question_runs_nothing(kernel):
    status, shown = kernel.run("%%memtrace peak\nheld = torch.ones(5 * MIB)\nraise KeyError('mine')")
    assert (status, shown["error"]) == ("error", "KeyError: 'mine'") and "5 MiB" in shown["display_data text/plain"]
    assert kernel.run("%%memtrace why is it slow\nran = True")[0] == "error"
    assert kernel.run("ran")[1]["error"].startswith("NameError")


def test_a_cell_can_await_and_a_final_semicolon_hides_its_value(kernel):
    status, shown = kernel.run("%%memtrace\nimport asyncio\nawait asyncio.sleep(0, torch.ones(2 * MIB).numel() // MIB)")
    assert (status, shown["execute_result text/plain"]) == ("ok", "2")
    status, shown = kernel.run("%%memtrace\ntorch.ones(MIB);")
    assert (status, sorted(shown)) == ("ok", ["display_data text/html", "display_data text/plain"])


SUITE = """
import sys
import pytest

CACHE = []
MIB = 1 << 18

def test_unmarked():
    assert not {"torch", "duckdb", "pyarrow"} & set(sys.modules)

def ones(mebibytes):
    import torch
    return torch.ones(mebibytes * MIB)

@pytest.mark.memtrace(max_peak="10MiB", max_leak=0)
def test_within():
    ones(10)

@pytest.mark.memtrace(max_peak="10MiB", max_leak=0)
def test_again():
    ones(10)

@pytest.mark.memtrace(max_peak="10MiB")
def test_above():
    ones(11)

@pytest.mark.memtrace
def test_leaves():
    CACHE.append(ones(2))

@pytest.mark.memtrace(max_peak="10MiB")
def test_own_failure():
    assert 1 == 2

@pytest.mark.memtrace(peak="10MiB")
def test_misspelt():
    pass
"""


def test_the_marker_fails_a_test_that_passes_its_peak_or_leaks_and_costs_the_others_nothing(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    env = jobs.environment(TORCH_MEMTRACE=None, CUDA_VISIBLE_DEVICES="", PYTEST_ADDOPTS=None, TMPDIR=tmp_path)
    command = [sys.executable, "-m", "pytest", "-v", "-Werror", "--strict-markers", "-p", "no:hypothesispytest"]
    finished = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+) ", finished.stdout)) == {
        "unmarked": "PASSED", "within": "PASSED", "above": "FAILED", "leaves": "FAILED", "own_failure": "FAILED",
        "misspelt": "ERROR", "again": "PASSED",
    }, finished.stdout  # fmt: skip
    for said in (
        "peaked at 11 MiB, above max_peak of 10 MiB",
        "test_suite.py:13",
        "CACHE[*]",
        "assert 1 == 2",
        "max_peak and",
    ):
        assert said in finished.stdout
    assert finished.stderr == "" and len(list(tmp_path.glob("memtrace-test-*"))) == 2
