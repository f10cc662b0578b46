"""After an OOM the first fix lets the job finish, or else the advice says that it has only a lower bound."""

import re

import pytest

from support import diagnoses, jobs

EACH = jobs.JOBS / "keepers" / "each.py"
MACHINE = {"gpus": 1, "simulator": ["--memory-gib", 80], "env": {"TORCH_MEMTRACE": None, "USE_HUB_KERNELS": 0}}
# The GiB that are too few, the start of the first fix, and whether an earlier step shows the whole of the failed one.
SMALL = {
    "first_pass": (4, "use activation checkpointing on layers.*", False),
    "second_step": (1.25, "use activation checkpointing on layers.*", True),
    "optimizer_step": (1.7, "pass fused=True", False),
    "pairs": (2.3, "lower the batch size from 4 to", False),
    "longer_batch": (2.3, "use activation checkpointing on layers.*", False),
    "fragmented": (1.5, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", True),
}
CUT_SHORT = ["first_pass", "longer_batch"]  # with layers still to come
# The job that fails, words of its first fix, and the job with that fix, where the words say how to make it.
LARGE = [
    ("gen_job:23.7:--batch=48:--requests=1", "a lower batch size", "gen_job:23.7:--batch=24:--requests=1"),
    ("wrong_fits:15.7:Lstm:1200", "a lower batch size", "wrong_fits:15.7:Lstm:600"),
    ("wrong_fits:15.7:Pairs:4096", "torch.cdist", None),
    ("wrong_fits:15.7:Experts:2048", "checkpointing on experts.*", None),
]
FRAMEWORKS = [
    ("trl_job:23.7:sft", "activation checkpointing", "trl_job:23.7:sft:--ckpt"),
    ("trl_job:23.7:dpo:--batch=4:--ref:--full", "activation checkpointing", None),
    ("diff_job:23.7:--decode=40", "on slices of its batch of 40", "diff_job:23.7:--decode=40:--slicing"),
    ("fsdp_8b:23.7:--dtype=float32:--autocast", "cast the weights", None),
]


def oom_of(job, scenario, kinds=("oom", "fragmentation")):
    found = diagnoses.diagnosed(job.directory / "runs" / scenario, only=kinds).findings
    return found[0], [finding.kind for finding in found if finding.severity != "info"]


def truths_of(job):
    return {truth["scenario"]: truth for truth in job.truth}


def says_lower_bound(oom):
    return "only a lower bound" in oom.summary and "`memtrace dry-run --gpu " in oom.summary


def applied(fix):
    if size := re.match(r"lower the batch size from \d+ to (\d+)", fix):
        return f"batch={size[1]}"
    return re.search("checkpoint|fused|expandable", fix)[0] + "=1"


@pytest.fixture(scope="module")
def small(record):
    limited = (f"too_large:{gib}:{name}" for name, (gib, *_) in SMALL.items())
    return record(EACH, *limited, *(f"too_large:0:{name}" for name in CUT_SHORT), **MACHINE)


@pytest.fixture(scope="module")
def fixed(record, small):
    failed = {name: f"too_large:{gib}:{name}" for name, (gib, *_) in SMALL.items()}
    scenarios = {name: f"{each}:{applied(oom_of(small, each)[0].fix)}" for name, each in failed.items()}
    truths = truths_of(record(EACH, *scenarios.values(), **MACHINE))
    return {name: truths[scenario] for name, scenario in scenarios.items()}


@pytest.mark.parametrize("name", SMALL)
def test_the_first_fix_lets_the_job_finish(small, fixed, name):
    gib, words, is_known = SMALL[name]
    oom, kinds = oom_of(small, f"too_large:{gib}:{name}")
    assert oom.fix.startswith(words) and fixed[name]["finished"]
    assert says_lower_bound(oom) != is_known
    assert ("fragmented, not full" in oom.summary) == ("fragmentation" in kinds) == (name == "fragmented")


def test_a_script_gets_the_batch_size_without_reading_the_text(small):
    document = oom_of(small, f"too_large:{SMALL['pairs'][0]}:pairs")[0].to_json()
    first = document["fixes"][0]
    assert applied(first["text"]) == f"batch={first['changes']['batch_size']}" and "saves" not in first["text"]
    assert first["saves_bytes"] > document["facts"]["short_bytes"] > 0


@pytest.mark.parametrize("name", CUT_SHORT)
def test_the_lower_bound_on_the_whole_step_holds_and_is_close(small, name):
    oom, _ = oom_of(small, f"too_large:{SMALL[name][0]}:{name}")
    stated = re.search(r"Whole step: needs at least ([\d.]+) GiB", oom.summary)
    needed = truths_of(small)[f"too_large:0:{name}"]["peak"] / 2**30
    assert 0.9 * needed <= float(stated[1]) <= 1.005 * needed


@pytest.mark.parametrize("cases", [LARGE, pytest.param(FRAMEWORKS, marks=pytest.mark.soak)])
def test_a_job_that_is_too_large_is_not_called_fragmented(record, cases):
    job = record(EACH, *(each for failing, _, fixed in cases for each in (failing, fixed) if each), **MACHINE)
    for failing, words, fixed in cases:
        oom, kinds = oom_of(job, failing, ("oom", "fragmentation", "leak"))
        assert kinds == ["oom"] and "fragmented" not in oom.summary, failing
        assert words in oom.options[0].text and says_lower_bound(oom), failing
        assert fixed is None or truths_of(job)[fixed]["finished"]
        assert "dpo" not in failing or "from 4 to" in oom.fix
