"""Dry runs against figures from real GPUs, against running every rank, and under the common frameworks."""

import sys
from pathlib import Path

import pytest

from support import jobs
from support.dry_runs import dry_run

GIB = 1 << 30
# torch.cuda.max_memory_allocated() on real GPUs. docs/dry-run.md has the sources.
PUBLISHED = {
    "t4": {"gpt2 8 256": 5736883712, "bert 8 256": 3185408000, "resnet50 32": 1839903232},
    "a100-80gb": {"lm_head 4096": 6388220900, "llama_mlp 4096": 3619946496},
    "rtx-5090": {"qwen3_8b": 16396630528},
}


@pytest.mark.parametrize(
    "gpu", [gpu if gpu == "a100-80gb" else pytest.param(gpu, marks=pytest.mark.soak) for gpu in PUBLISHED]
)
def test_published_peaks_are_reproduced(tmp_path, gpu):
    run = dry_run(tmp_path, f"--gpu {gpu}", "published.py", *PUBLISHED[gpu], expect=0)
    printed = {job: peak for each in run.truth for job, peak in each.items()}
    assert printed == pytest.approx(PUBLISHED[gpu], rel=0.01)
    assert run.peak == pytest.approx(max(PUBLISHED[gpu].values()), rel=0.01)


@pytest.mark.soak
def test_every_generation_runs_its_own_kernels(tmp_path):
    attention = {75: "Efficient", 80: "Flash", 86: "Flash", 89: "Flash", 90: "Cudnn", 100: "Cudnn", 120: "Flash"}
    run = dry_run(tmp_path, "--gpu h100", "generations.py", *attention, expect=0)
    assert run.truth == [
        {"failed": {}, "attention": f"ScaledDotProduct{name}AttentionBackward0"} for name in attention.values()
    ]
    assert {row["outside_low_bytes"] for row in run["rows"]} == {500 << 20}  # its processes ran one after another


@pytest.mark.core
def test_a_rank_that_runs_alone_peaks_as_it_does_among_its_peers(tmp_path):
    job = ["parallel.py", "ddp", "fsdp", "fsdp2", "tensor", "pipeline"]
    together = dry_run(tmp_path, "--gpu l4 --steps 0 --gpus 2", *job, launcher=jobs.torchrun(2), expect=0)
    alone = dry_run(tmp_path, "--gpu l4 --steps 0 --world-size 2 --rank 1", *job, expect=0)
    (among_peers,) = [truth for truth in together.truth if truth["rank"] == 1]
    assert alone.truth == [pytest.approx(among_peers, rel=0.01)]
    assert [(row["rank"], row["device"]) for row in alone["rows"]] == [(1, "cuda:1")] and len(together["rows"]) == 2
    assert "pipeline stage" in alone.text and "for that rank only" in alone.text and "The trace lacks" not in alone.text


@pytest.mark.soak
def test_trainer_shards_over_the_ranks_of_a_launcher_that_expects_several_nodes(tmp_path):
    launcher = jobs.torchrun(8, "--nnodes", "2")
    run = dry_run(tmp_path, "--gpu h100 --world-size 16", "trainers.py", "trainer_fsdp", launcher=launcher, expect=0)
    parameters = 2 * 8000 * 512 + 4 * (4 * 512**2 + 3 * 512 * 2048)
    (state,) = [part["bytes"] for part in run["categories"] if part["category"] == "optimizer_state"]
    assert state == pytest.approx(8 * parameters / 16, rel=0.05) and not (tmp_path / "out").exists()


@pytest.mark.soak
@pytest.mark.parametrize(
    "flags, job",
    [
        ("--gpu h100", "batch.py 8 compile"),
        ("--gpu l4", "trainers.py lightning"),
        ("--gpu l4 --world-size 4", "trainers.py lightning"),
        ("--gpu b200 --world-size 8", "trainers.py trainer"),
        ("--gpu a100-80gb", "trl_lora.py sft"),
        ("--gpu a100-80gb", "trl_lora.py dpo"),
        ("--gpu a10g", "diffusion_step.py"),
    ],
)
def test_frameworks_run_unmodified(tmp_path, flags, job):
    run = dry_run(tmp_path, flags, *job.split(), expect=0)
    assert "optimizer_state" in [part["category"] for part in run["categories"]]


@pytest.mark.soak
def test_accelerate_launches_one_rank(tmp_path):
    launcher = [Path(sys.executable).with_name("accelerate"), "launch"]
    run = dry_run(tmp_path, "--gpu h100 --world-size 8", "trainers.py", "accelerate", launcher=launcher, expect=0)
    assert "Rank 0 of 8 ran alone" in run.text and len(run["rows"]) == 1


@pytest.mark.soak
def test_a_job_for_many_ranks_is_told_which_flag_it_needs(tmp_path):
    assert "Give --world-size" in dry_run(tmp_path, "--gpu l4", "parallel.py", expect=3).text
    run = dry_run(tmp_path, "--gpu l4", "parallel.py", launcher=jobs.torchrun(8, "--nnodes", "4"), expect=3)
    assert "--world-size 32" in run.text


@pytest.mark.soak
def test_a_model_is_loaded_by_name_and_nothing_is_kept(tmp_path):
    """It reads the real hub."""
    run = dry_run(tmp_path, "--gpu t4", "by_name.py", env={"HF_HOME": tmp_path / "home"}, expect=0)
    (parameters,) = [part["bytes"] for part in run["categories"] if part["category"] == "parameter"]
    assert parameters == pytest.approx(4 * 124_439_808, rel=0.02)
    assert [path.name for path in tmp_path.iterdir()] == ["memtrace-runs"]


@pytest.mark.soak
def test_a_70b_model_fits_on_64_gpus_and_not_on_8(tmp_path):
    run = dry_run(tmp_path, "--gpu a100-80gb --world-size 64", "llama_70b.py", expect=0)
    assert run.peak == pytest.approx(40.15 * GIB, rel=0.01)  # with PyTorch's fake process group
    run = dry_run(tmp_path, "--gpu a100-80gb --world-size 8", "llama_70b.py", expect=1)
    assert run.peak > 16 * 70e9 / 8 and "it needs" in run["verdict"]
