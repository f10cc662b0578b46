"""Memory that other libraries take, failures that they report, and GPUs of which NVML tells less."""

from pathlib import Path

import pyarrow
import pytest

from support import jobs, scenario_jobs
from support.command import memtrace
from support.jobs import MIB
from support.scenario_jobs import place
from support.traces import values

GIB = 1 << 30
SCENARIOS = (
    "library", "library:fixed", "library:fails", "rmm", "exits", "communicates", "communicates:full", "sleeps",
)  # fmt: skip


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_attempts(record, "other_allocators.py", *SCENARIOS, gpus=1, simulator=[])


def test_a_library_that_keeps_taking_memory_is_found(scenario):
    finding = scenario("library").only_problem("outside_allocator")
    assert finding.bytes == pytest.approx(scenario("library").truth("taken_13"), abs=520 * MIB)
    assert "grows" in finding.summary
    assert scenario("library:fixed").problems == []


def test_it_is_the_cause_of_the_oom_that_follows(scenario):
    (oom,) = [finding for finding in scenario("library:fails").diagnosis.findings if finding.kind == "oom"]
    assert "outside PyTorch's allocator" in oom.summary and "batch size" not in oom.fix


def test_rmms_failure_is_on_the_gpu(scenario):
    oom = scenario("rmm").only_problem("oom")
    assert (oom.device, oom.bytes) == ("cuda:0", 2 * GIB) and "RMM" in oom.summary


def test_cuda_malloc_asyncs_failure_is_found(record):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    overflows = scenario_jobs.as_attempts(record, "other_allocators.py", "overflows", gpus=1, simulator=[], env=env)(
        "overflows"
    )
    oom = overflows.only_problem("oom")
    assert (oom.severity, oom.device, place(oom)) == ("error", "cuda:0", overflows.place("# overflows"))


def test_a_native_exit_with_status_1_is_a_failure(scenario):
    assert memtrace("check", scenario("exits").path, "--attempt", scenario("exits").attempt).returncode == 1


def test_a_non_blocking_communicator_has_no_known_size_and_can_run_out_of_memory(scenario):
    oom = scenario("communicates:full").only_problem("oom")
    assert "not enough free memory for NCCL" in oom.summary
    healthy = scenario("communicates")
    assert healthy.problems == []
    checked = memtrace("check", healthy.path, "--attempt", healthy.attempt, "--fail-on", "communicator_overhead")
    assert checked.returncode == 3 and "non-blocking" in checked.stdout


def test_an_unmapped_pool_is_shown_and_not_counted(scenario):
    sleeps = scenario("sleeps")
    assert sleeps.truth("reserved") > 16 * GIB
    assert "near_limit" not in sleeps.kinds and sleeps.problems == []
    ((unmapped, unattributed),) = sleeps.rows("SELECT unmapped_bytes, unattributed_bytes FROM gpu_peaks")
    assert (unmapped, unattributed) == (sleeps.truth("asleep"), 0)
    assert "unmapped" in " ".join(sleeps.diagnosis.notes)


def test_a_gpu_with_unified_memory_has_cudas_capacity(record):
    machine = ["--nvml", "unified"]
    overflows = scenario_jobs.as_attempts(record, "other_allocators.py", "overflows", gpus=1, simulator=machine)(
        "overflows"
    )
    assert overflows.rows("SELECT total_bytes FROM gpus") == [(16 * GIB,)]
    assert "15 GiB of 16 GiB" in overflows.only_problem("oom").summary


# What nvidia-ml-py3 7.352.0 has of the names that matter here.
OLD_PYNVML = "class NVMLError(Exception): pass\ndef nvmlInit(): pass\ndef nvmlDeviceGetCount(): return 1\n"


def test_an_old_pynvml_costs_only_nvmls_figures(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "pynvml.py").write_text(OLD_PYNVML)
    (tmp_path / "old" / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)  # so the writer looks there first
    (tmp_path / "job.py").write_text("import torch\nkept = torch.ones(9, device='cuda')\n")
    job = jobs.run(tmp_path, "job.py", gpus=1, env={"PYTHONPATH": tmp_path / "old"})
    assert values(job, "SELECT exit_state FROM processes") == ["clean"]
    assert values(job, "SELECT requested_bytes FROM allocations") == [36]
    checked = memtrace("diagnose", job.trace)
    assert "No memory fault found" in checked.stdout and "nvidia-ml-py3" in checked.stdout + checked.stderr
