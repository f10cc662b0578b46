"""Jobs under Transformers and Lightning, recorded in one process."""

from support import jobs

SCENARIOS = {
    "teacher": "teacher_and_student:0",
    "llama": "llama_trainer:0",
    "longer": "llama_trainer:0:--length:2048:--steps:2",
    "oom": "llama_trainer:15.7:--batch:16",
    "generate": "llama_generate:0",
    "lora": "llama_lora:0",
    "lightning": "lightning_autoencoder:0",
}


def recorded(record):
    each, options = jobs.JOBS / "keepers" / "each.py", ("--memory-gib", 40)
    return record(each, *SCENARIOS.values(), gpus=1, simulator=options, env={"TORCH_MEMTRACE": None})


def path_in(job, name):
    return job.directory / "runs" / SCENARIOS[name]
