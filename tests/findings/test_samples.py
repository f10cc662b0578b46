"""Each sample gets its finding, and loses it with --fixed."""

import re
import time

import pytest

import memtrace_analysis
from support import diagnoses, jobs, scenario_jobs
from support.jobs import MIB, SAMPLES, line_of
from support.scenario_jobs import place
from support.traces import values

HOST_COPIES = SAMPLES / "host_copies.py"


@pytest.fixture(params=["forked", pytest.param("as_written", marks=pytest.mark.soak)])
def sample(request, record):
    return scenario_jobs.forking(record) if request.param == "forked" else record


def at(script, text):
    return str(script), line_of(script, text)


def allocated(job, kind):
    """What the simulator gave out for one purpose, by GPU."""
    return [(event["gpu"], event["bytes"]) for event in job.simulator_log if event["kind"] == kind and is_grant(event)]


def is_grant(event):
    return event["event"] == "alloc"


def test_a_small_model_split_over_rpc_pays_for_three_contexts(sample):
    script = SAMPLES / "rpc_split_model.py"
    job = sample(script, gpus=1, simulator=[])
    finding = diagnoses.only_problem("process_overhead", job.trace)
    outside_tensors = [event for event in job.simulator_log if is_grant(event) and event["kind"] != "memory"]
    assert (finding.ranks, finding.device) == ([0, 1, 2], "cuda:0")
    assert finding.bytes == sum(event["bytes"] for event in outside_tensors)
    assert [label for label, _ in finding.labelled[:3]] == ["Rank 0", "Rank 1", "Rank 2"]
    assert finding.file == str(script)
    assert diagnoses.problems(sample(script, "--fixed", gpus=1).trace) == []


def test_ddp_without_set_device_wastes_a_context_of_each_rank_on_gpu_0(sample):
    script = SAMPLES / "ddp_no_set_device.py"
    job = sample(script, gpus=3, simulator=[])
    finding = diagnoses.only_problem("stray_context", job.trace)
    on_gpu_0 = [size for gpu, size in allocated(job, "context") if gpu == 0]
    assert (finding.ranks, finding.device, finding.bytes) == ([1, 2], "cuda:0", sum(on_gpu_0[1:]))
    assert place(finding) == at(script, "optimizer.step()")
    assert "no tensors" in finding.summary and "set_device" in finding.fix
    assert diagnoses.problems(sample(script, "--fixed", gpus=2).trace) == []


def test_private_copies_of_a_model_count_and_shared_ones_do_not(sample):
    finding = diagnoses.only_problem("host_duplicate", sample(HOST_COPIES, "--mib", 64).trace)
    assert (finding.ranks, finding.device, finding.bytes) == ([0, 1, 2, 3], "cpu", 3 * 64 * MIB)
    assert place(finding) == at(HOST_COPIES, "nn.EmbeddingBag")
    fixed = sample(HOST_COPIES, "--mib", 128, "--ranks", 2, "--hang", "--fixed")
    assert diagnoses.problems(fixed.trace) == []
    assert "host_duplicate" not in diagnoses.kinds(fixed.trace)


def test_a_skipped_broadcast_is_named_while_the_job_hangs_and_afterwards(tmp_path):
    def mismatches():
        try:
            with memtrace_analysis.open(tmp_path / "memtrace-runs") as trace:
                return [finding for finding in trace.diagnose().findings if finding.kind == "collective_mismatch"]
        except memtrace_analysis.MemtraceError:
            return []  # nothing has been written yet

    job = jobs.start(tmp_path, HOST_COPIES, "--hang", "--ranks", 3, "--mib", 1, "--timeout", 300)
    try:
        deadline = time.monotonic() + 200
        while not (during := mismatches()) and time.monotonic() < deadline:
            time.sleep(1)
        assert job.poll() is None
    finally:
        jobs.end(job)
    for (finding,) in (during, mismatches()):
        assert (finding.severity, finding.ranks) == ("error", [0])
        assert "broadcast" in finding.title and "barrier" not in finding.title
        assert place(finding) == at(HOST_COPIES, "dist.broadcast(")


def test_a_bare_cuda_call_puts_contexts_and_tensors_on_gpu_0(sample):
    script = SAMPLES / "tensor_parallel_bare_cuda.py"
    job = sample(script, gpus=2, simulator=[])
    finding, context = diagnoses.only_problem("stray_context", job.trace), allocated(job, "context")[0][1]
    assert (finding.ranks, finding.device, place(finding)) == ([1], "cuda:0", at(script, "prompts = "))
    assert finding.bytes == pytest.approx(context + 16_384 * 1024 * 4, abs=2 * MIB)
    assert diagnoses.problems(sample(script, "--fixed", gpus=2).trace) == []


def test_data_parallel_fills_the_gpu_that_gathers_which_is_not_gpu_0(record):
    script = SAMPLES / "data_parallel_loss.py"
    job = record(script, gpus=2)
    finding = diagnoses.only_problem("data_parallel_imbalance", job.trace)
    peaks = [int(size.replace(",", "")) for size in re.findall(r"peaked at ([\d,]+)", job.stdout)]
    assert (finding.device, finding.bytes, finding.file) == ("cuda:1", peaks[1] - peaks[0], str(script))
    assert {"Gathered outputs", "Loss", "Gradients", "Optimizer state"} <= {label for label, _ in finding.labelled}
    assert diagnoses.problems(record(script, "--fixed", gpus=2).trace) == []
    if job.simulated:  # its communicators are made in one call for all GPUs
        assert values(job, "SELECT sum(bytes) FROM gpu_breakdown WHERE part = 'unattributed'") in ([0], [None])


@pytest.mark.soak
def test_the_demo_ends_with_a_diagnosis_with_or_without_gpus(sample):
    script = SAMPLES / "train_ddp.py"
    for gpus, kind in [(0, "host_duplicate"), (2, "stray_context")]:
        assert place(diagnoses.only_problem(kind, sample(script, ranks=2, gpus=gpus).trace)) == at(
            script, "table = torch.load"
        )
    assert diagnoses.problems(sample(script, "--fixed", ranks=2).trace) == []
