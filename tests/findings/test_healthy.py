"""Correct jobs get no warning and no error."""

import pytest

from support import scenario_jobs

LOOPS = [
    "deep_model_only_built", "deep_model_one_pass", "dataset_then_training", "dataset_then_inference",
    "dataset_from_torch_load", "replay_buffer", "cache_of_random_keys", "cache_in_serving", "varying_lengths",
    "growing_lengths", "growing_lengths_in_serving", "periodic_evaluation", "final_predictions",
    "predictions_joined_at_the_end", "outputs_kept_for_an_epoch", "accumulation_and_checkpointing",
    "layers_unfrozen_one_by_one", "adversarial", "unrolled_recurrence", "generation", "fused_generation",
]  # fmt: skip
DISTRIBUTED = ["ddp", "ddp:gloo", "ddp:seeing_one_gpu", "tensor_parallel", "pipeline", "two_gpus", "model_over_rpc"]


@pytest.mark.parametrize("name", ["varying_lengths", "periodic_evaluation", "gpt2_training", "gpt2_generation"])
def test_a_loop_on_the_cpu_is_silent(record, name):
    assert scenario_jobs.as_runs(record, "healthy_loops.py", "cpu")(name).problems == []


@pytest.mark.parametrize("name", [*LOOPS, "new_streams", "new_streams_in_training"])
def test_a_loop_on_a_gpu_is_silent(record, name):
    assert scenario_jobs.as_runs(record, "healthy_loops.py", "cuda", gpus=1)(name).problems == []


@pytest.mark.parametrize("name", DISTRIBUTED)
def test_a_distributed_job_is_silent(record, name):
    assert scenario_jobs.as_attempts(record, "healthy.py", *DISTRIBUTED, gpus=2)(name).problems == []
