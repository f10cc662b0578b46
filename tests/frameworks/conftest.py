import functools

import pytest

import memtrace_analysis
from support import jobs

SCENES = {
    "teacher": "teacher_and_student:0",
    "llama": "llama_trainer:0",
    "longer": "llama_trainer:0:--length:2048:--steps:2",
    "oom": "llama_trainer:15.7:--batch:16",
    "generate": "llama_generate:0",
    "lora": "llama_lora:0",
    "lightning": "lightning_autoencoder:0",
}


@pytest.fixture(scope="session")
def job(record):
    each, options = jobs.JOBS / "keepers" / "each.py", ("--memory-gib", 40)
    return record(each, *SCENES.values(), gpus=1, simulator=options, env={"TORCH_MEMTRACE": None})


@pytest.fixture(scope="session")
def path_of(job):
    return lambda name: job.directory / "runs" / SCENES[name]


@pytest.fixture(scope="session")
def opened(path_of):
    return functools.cache(lambda name: memtrace_analysis.open(path_of(name)))


@pytest.fixture(scope="session")
def truth(job):
    return lambda name, key: next(said[key] for said in job.truth if said["scene"] == SCENES[name] and key in said)
