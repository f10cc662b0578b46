"""Jobs whose memory does not simply follow their input: each prediction is within 5% of the real run, or unknown."""

import pytest

import memtrace_analysis
from support import jobs

EACH = jobs.JOBS / "keepers" / "each.py"
MACHINE = {"gpus": 1, "simulator": ["--memory-gib", 80], "env": {"TORCH_MEMTRACE": None, "USE_HUB_KERNELS": 0}}
FSDP = "fsdp_8b:0:--mode=fsdp:--mp:--dtype=float32:--ckpt:--layers=2"
SHORT = "trl_job:0:sft:--steps=3:--layers=4:--max-length=300:--ckpt"
# The recorded job, the changes, and the changed job, or None if the answer must be unknown.
CASES = [
    ("wrong_fits:0:Pairs:64", {"recorded_batch_size": 64, "batch_size": 2048}, "wrong_fits:0:Pairs:2048"),
    ("wrong_fits:0:Lstm:20", {"recorded_batch_size": 20, "batch_size": 1200}, "wrong_fits:0:Lstm:1200"),
    ("wrong_fits:0:Experts:4", {"recorded_batch_size": 4, "batch_size": 2048}, None),
    ("wrong_fits:0:Experts:4", {"recorded_batch_size": 4, "largest_batch": True}, None),
    ("seq_len_varying:0", {"sequence_length": 512}, "seq_len_varying:0:512"),
    ("seq_len_varying:0", {"recorded_batch_size": 8, "largest_batch": True}, None),
    (FSDP, {"recorded_batch_size": 1, "batch_size": 4}, f"{FSDP}:--batch=4"),
]
FRAMEWORKS = [
    ("trl_job:0:sft:--layers=4", {"sequence_length": 512}, None),
    ("trl_job:0:sft:--layers=4", {"largest_batch": True}, None),
    (f"{SHORT}:--batch=2", {"batch_size": 32}, None),
    (
        "diff_job:0:--decode=0",
        {"recorded_batch_size": 2, "batch_size": 16, "checkpoint": "auto", "optimizer": "fused"},
        "diff_job:0:--decode=0:--batch=16:--ckpt:--fused",
    ),
]


@pytest.mark.parametrize("cases", [CASES, pytest.param(FRAMEWORKS, marks=pytest.mark.soak)])
def test_a_prediction_is_right_or_unknown(record, cases):
    scenarios = dict.fromkeys(each for recorded, _, changed in cases for each in (recorded, changed) if each)
    job = record(EACH, *scenarios, **MACHINE)
    peaks = {truth["scenario"]: truth["peak"] for truth in job.truth if truth["finished"]}
    for recorded, changes, changed in cases:
        with memtrace_analysis.open(job.directory / "runs" / recorded) as trace:
            answer = trace.whatif(**changes)
        row = answer.rows.to_pylist()[-1]
        if changed:
            assert row["peak_allocated_bytes"] == pytest.approx(peaks[changed], rel=0.02) and not row["at_least"]
        else:
            assert row["fits"] is None and (row["at_least"] or row["peak_allocated_bytes"] is None), recorded
            assert "`memtrace dry-run --gpu a100-80gb" in " ".join(answer.notes)


def test_the_workspace_of_cudnns_autotuning_does_not_limit_the_batch(record):
    script = jobs.JOBS / "predictions" / "cudnn_autotuning.py"
    machine = {"gpus": 1, "simulator": ["--memory-gib", 16, "--cudnn-workspace-mib", 4000]}
    with memtrace_analysis.open(record(script, 32, **machine).trace) as trace:
        row = trace.whatif(largest_batch=True, recorded_batch_size=32).rows.to_pylist()[-1]
    assert row["batch_size"] > 500 and row["fits"] and row["at_least"]
    assert record(script, row["batch_size"], **machine, env={"TORCH_MEMTRACE": None}).returncode == 0


def test_under_trainer_the_batch_size_is_known_and_an_8_bit_optimizer_keeps_the_embeddings_in_32_bits(record):
    job = record(EACH, "llama_tied:0:2", "llama_tied:0:6", "llama_tied:0:2:8bit", **MACHINE)
    _, larger, quantised = (truth["peak"] for truth in job.truth if truth["finished"])
    with memtrace_analysis.open(job.directory / "runs" / "llama_tied:0:2") as trace:
        rows = [trace.whatif(**each).rows.to_pylist()[-1] for each in ({"batch_size": 6}, {"optimizer": "8bit"})]
    assert [row["peak_allocated_bytes"] for row in rows] == pytest.approx([larger, quantised], rel=0.02)
