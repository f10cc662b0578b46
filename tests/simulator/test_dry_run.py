"""The verdicts of `memtrace dry-run`, and what it leaves behind."""

import http.server
import json
import os
import re
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import psutil
import pytest

import memtrace_analysis
from support import command, jobs
from support.dry_runs import JOBS, dry_run

GIB = 1 << 30
T4 = 14910 * jobs.MIB
SIMULATED = "a simulated Tesla T4"


def test_a_job_that_never_ends_is_stopped_and_fits_and_every_answer_says_that_it_is_simulated(tmp_path):
    run = dry_run(tmp_path, "--gpu t4", "batch.py", 8, env={"CUDA_VISIBLE_DEVICES": ""}, expect=0)
    (row,) = run["rows"]
    assert (row["rank"], row["device"], row["capacity_bytes"], row["fits"]) == (0, "cuda:0", T4, True)
    assert 0 < row["outside_low_bytes"] < row["outside_high_bytes"] < T4 - row["peak_reserved_bytes"]
    categories = {part["category"]: part["bytes"] for part in run["categories"]}
    parameters = 4 * (2 * 32_000 * 1024 + 32_000 + 4 * (12 * 1024**2 + 13 * 1024))
    assert categories["parameter"] == pytest.approx(parameters, rel=0.01) and sum(categories.values()) == run.peak
    assert "3 optimizer steps" in run.text and "evaluation and saving, did not run" in run.text
    assert (run["guesses"], run["largest"]) == ([], None) and "step 3 of 3" in run.stderr

    trace = Path(run["trace"])
    assert [path.name for path in tmp_path.iterdir()] == ["memtrace-runs"] and trace.parent.parent == tmp_path
    with memtrace_analysis.open(trace) as opened:
        assert opened.sql("SELECT exit_state FROM processes").rows.to_pylist() == [{"exit_state": "stopped"}]
        assert opened.sql("FROM sites WHERE stack::VARCHAR LIKE '%memtrace_simulator%'").rows.num_rows == 0
        assert not [finding for finding in opened.diagnose().findings if finding.severity != "info"]
    command.memtrace("bundle", trace, "-o", tmp_path / "bundle.zip")
    command.memtrace("export", trace, "--to", "snapshot", "-o", tmp_path / "snapshot.pickle")
    for words in (["diagnose"], ["query", "peak"], ["sql", "SELECT 1"], ["whatif"], ["check"], ["diff", trace]):
        assert SIMULATED in command.memtrace(*words, trace).stdout, words
    for copy in ("bundle.zip", "snapshot.pickle"):
        assert SIMULATED in command.memtrace("query", "peak", tmp_path / copy).stdout
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        (summary,) = [name for name in bundle.namelist() if name.endswith(".md")]
        assert "with simulated GPUs" in bundle.read(summary).decode()
    command.memtrace("report", trace, "-o", tmp_path / "report.html")
    assert '<span class="state simulated">' in (tmp_path / "report.html").read_text()
    assert "stopped, simulated" in command.memtrace("runs", trace.parent).stdout


@pytest.mark.core
def test_after_an_oom_it_says_how_much_the_largest_batch_needs_though_that_comes_late(tmp_path):
    run = dry_run(tmp_path, "--gpu t4", "varying.py", expect=1)
    logits = 16 * 4000 * 32_000 * 4
    assert 3 * logits < run.peak < 3 * logits + GIB and not run["rows"][0]["fits"]
    assert "it needs 23." in run["verdict"] and "[16, 4000]" in run.text
    assert f"varying.py:{jobs.line_of(JOBS / 'varying.py', 'cross_entropy')}" in run.text
    assert run["findings"][0]["kind"] == "oom" and "--largest" in run["findings"][0]["fix"]
    with memtrace_analysis.open(run["trace"]) as trace:
        assert trace.whatif(allocator="expandable_segments:True").rows["fits"].to_pylist() == [False, False]
    assert len(list(Path(run["trace"]).parent.glob("*dry-run*"))) == 1


def test_a_margin_within_the_estimate_is_not_a_verdict(tmp_path):
    run = dry_run(tmp_path, "--gpu t4", "scenes.py", "holds", 14910 - 250, expect=3)
    assert "within the estimate" in run.text and run["rows"][0]["fits"] is None


def test_the_largest_value_takes_few_runs_with_one_on_each_side(tmp_path):
    run = dry_run(tmp_path, "--gpu t4 --largest 1..1000", "scenes.py", "holds", "{}", 256, expect=0)
    assert run["largest"] == (14910 - 400) // 256 and run.peak == run["largest"] * 256 * jobs.MIB
    tried = list(map(int, re.findall(r"memtrace: trying (\d+)", run.stderr)))
    assert len(tried) <= 4 and {run["largest"], run["largest"] + 1} <= set(tried)


@pytest.mark.parametrize(
    "scene, reason",
    [
        ("leak", "grows by 4 MiB in each step"),
        ("lengths_without_a_loader", "sizes of the batches vary.*--steps 0"),
        ("fft", "cufftCreate.*lacks cuFFT"),
        pytest.param("hides_its_error", "ended before any step", marks=pytest.mark.soak),
        pytest.param("lstm", r"scenes.py:\d+.*recurrent layers", marks=pytest.mark.soak),
        pytest.param("on_cpu", "no tensor on a GPU", marks=pytest.mark.soak),
        pytest.param("catches_its_oom", "may have recovered", marks=pytest.mark.soak),
    ],
)
def test_it_says_why_it_cannot_tell(tmp_path, scene, reason):
    assert re.search(reason, dry_run(tmp_path, "--gpu t4", "scenes.py", scene, expect=3).text)


@pytest.mark.soak
def test_a_command_that_replaces_ld_preload_is_told_so(tmp_path):
    run = dry_run(tmp_path, "--gpu t4", "batch.py", 8, launcher=["env", "LD_PRELOAD=", sys.executable], expect=3)
    assert "replaced LD_PRELOAD" in run.text


def test_a_failure_is_named_with_its_line_though_the_shell_hides_it(tmp_path):
    shell = ["sh", "-c", '"$@" | cat', "sh", sys.executable]
    run = dry_run(tmp_path, "--gpu t4", "scenes.py", "crashes", launcher=shell, expect=3)
    assert f"ValueError at scenes.py:{jobs.line_of(JOBS / 'scenes.py', '# crashes')}: no data" in run.text


@pytest.mark.soak
def test_it_waits_for_an_optimizer_that_steps_less_often(tmp_path):
    run = dry_run(tmp_path, "--gpu t4", "scenes.py", "two_optimizers", expect=0)
    assert run.peak > 4 * 4 * 8192**2  # weights, gradients and two moments


@pytest.mark.soak
def test_a_loader_on_the_gpu_peaks_as_in_a_plain_run(tmp_path):
    plain = jobs.run(tmp_path / "plain", JOBS / "scenes.py", "data_on_the_gpu", gpus=1, simulator=[])
    assert dry_run(tmp_path, "--gpu a100-40gb", "scenes.py", "data_on_the_gpu", expect=0).peak == plain.truth[-1]


@pytest.mark.soak
def test_a_loop_that_skips_every_batch_is_stopped_with_expandable_segments_too(tmp_path):
    variables = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    dry_run(tmp_path, "--gpu t4", "scenes.py", "skips_every_batch", env=variables, expect=1)


@pytest.mark.soak
def test_waste_is_the_first_fix_of_a_job_that_does_not_fit(tmp_path):
    oom, *others = dry_run(tmp_path, "--gpu t4", "scenes.py", "keeps_its_logits", expect=1)["findings"]
    (waste,) = [finding for finding in others if finding["kind"] == "unused_at_peak"]
    assert oom["fix"].startswith("apply the fix of the unused_at_peak finding") and "del logits" in waste["fix"]


def test_files_and_servers_are_as_they_were(tmp_path):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.client_address)

    for name in ("checkpoint.pt", "old.pt"):
        (tmp_path / name).write_text(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run = dry_run(tmp_path, "--gpu t4 --steps 0", "side_effects.py", server.server_port, expect=0)
        server.shutdown()
    files = {path.name: path.is_file() and path.read_text() for path in tmp_path.iterdir()}
    assert files == {"checkpoint.pt": "checkpoint.pt", "old.pt": "old.pt", "memtrace-runs": False} and not requests
    assert "checkpoint.pt" in run.text and str(server.server_port) in run.text and "the whole command" in run.text


@pytest.mark.parametrize(
    "words, message",
    [
        ("--gpu t4", "Give the command"),
        ("-- python a.py", "Name the GPU"),
        ("--gpu a100 -- python a.py", "a100-40gb or a100-80gb"),
        ("--gpu v100 -- python a.py", "the GPUs are t4, l4"),
        ("--gpu t4 --gpu-memory 24 -- python a.py", "Give its unit"),
        ("--gpu t4 --rank 8 --world-size 8 -- python a.py", "at least 9"),
        ("--gpu t4 --largest 1..8 -- python a.py", "needs {} in the command"),
        ("--gpu t4 --largest 8..1 -- python a.py {}", "the lower first"),
    ],
)
def test_bad_usage_names_its_remedy(words, message):
    result = command.memtrace("dry-run", *words.split())
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_a_script_without_python_and_a_torch_without_cuda_are_refused(tmp_path):
    result = jobs.memtrace("dry-run", "--gpu", "t4", "--", "train.py", cwd=tmp_path)
    assert result.returncode == 2 and "-- python train.py" in result.stderr
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").touch()
    (tmp_path / "torch" / "version.py").write_text("__version__ = '2.9.0+cpu'\ncuda: Optional[str] = None\n")
    result = jobs.memtrace("dry-run", "--gpu", "t4", "--", "true", cwd=tmp_path, env={"PYTHONPATH": tmp_path})
    assert result.returncode == 2 and "pip install" in result.stderr and not (tmp_path / "memtrace-runs").exists()


@pytest.mark.soak
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_dry_run_leaves_no_process_and_no_file(tmp_path, number, status):
    (scratch := tmp_path / "scratch").mkdir()
    words = ["dry-run", "--gpu", "t4", "--steps", "0", "--", sys.executable, JOBS / "batch.py", "8"]
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(scratch)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([Path(sys.executable).with_name("memtrace"), *words], **options) as process:
        next(line for line in process.stderr if "is done" in line)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read() and process.wait() == status
    assert started and not psutil.wait_procs(started, 10)[1] and not list(scratch.iterdir())


@pytest.mark.soak
@pytest.mark.parametrize(
    "flags, scene, status, said",
    [
        ("", "compiles_its_optimizer", 0, "3 optimizer steps"),
        ("", "limits_itself", 1, "(14.6 GiB). It ran out of memory"),
        ("", "short_last_batch", 0, "3 optimizer steps"),
        ("", "evaluates_later", 0, "Later code"),
        ("--steps 0", "evaluates_later", 1, "it needs 4 TiB"),
        ("", "skips_every_batch", 1, "It ran out of memory"),
        ("", "halves_its_batch", 0, "caught the error and went on"),
        ("--gpus 2", "spawns", 0, "[4096, 256]"),
        ("--steps 1 --gpu-memory 600MiB", "steady", 3, "--steps 2"),
    ],
)
def test_loops_of_other_shapes(tmp_path, flags, scene, status, said):
    assert said in dry_run(tmp_path, f"--gpu t4 {flags}", "scenes.py", scene, expect=status).text


@pytest.mark.soak
def test_the_largest_batch_fits_and_the_next_does_not(tmp_path):
    largest = dry_run(tmp_path, "--gpu t4 --largest 1..128", "batch.py", "{}", expect=0)["largest"]
    assert [dry_run(tmp_path, "--gpu t4", "batch.py", size).status == 0 for size in (largest, largest + 1)] == [
        True,
        False,
    ]
    assert dry_run(tmp_path, "--gpu t4 --largest 128..256", "batch.py", "{}", expect=1)["largest"] is None


@pytest.mark.soak
def test_fifty_runs_give_one_peak(tmp_path):
    runs = [dry_run(tmp_path, "--gpu t4", "batch.py", 8, expect=0) for _ in range(50)]
    assert len({json.dumps(run["rows"]) for run in runs}) == 1 and not any("terminate" in run.stderr for run in runs)


def test_a_process_can_exit_just_after_backward(tmp_path):
    job = jobs.run(tmp_path, JOBS / "exits_at_once.py", 5, gpus=1, simulator=[], env={"TORCH_MEMTRACE": None})
    assert job.truth == [[0] * 5]


def test_what_a_backward_pass_kept_is_freed_before_it_returns(tmp_path):
    assert dry_run(tmp_path, "--gpu t4", "late_frees.py", expect=0).truth == [0]
