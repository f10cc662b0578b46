"""The values that a dry run computes, and those that it guesses. Each job runs many scenes, to save time."""

import json
import re
from pathlib import Path

import pytest

from memtrace_simulator import protocol
from support import jobs, traces

JOBS = jobs.JOBS / "dry_run"


def dry_run(directory, script, *arguments, gpus=1, simulator=(), plan=None, env=None, **options):
    directory.mkdir(exist_ok=True)
    (plan or protocol.Plan()).write(directory)
    env = {protocol.VARIABLE: directory, **(env or {})}
    return jobs.run(
        directory, JOBS / script, *arguments, gpus=gpus, simulator=simulator, env=env, fresh=True, **options
    )


def results(job):
    """Each scene's results, one for each rank. No scene may have failed."""
    assert not (errors := [scene["error"] for scene in job.truth if "error" in scene]), "\n".join(errors)
    found = {}
    for scene in job.truth:
        found.setdefault(scene["scene"], []).append(scene["result"])
    assert found
    return found


def guesses(job):
    file = job.directory / protocol.REPORTS
    reports = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return [report for report in reports if report["event"] == "guess"]


def guessed_lines(job):
    return {(each["line"], each["decides"], bool(each["times_larger"])) for each in guesses(job) if each["file"]}


def marked_lines(script):
    """Those that end with `# branch`, `# size`, or `# size, more` if the real size could be larger."""
    marks = (re.search(r"# (size|branch)(, more)?$", line) for line in (JOBS / script).read_text().splitlines())
    return {(number, mark[1], bool(mark[2])) for number, mark in enumerate(marks, 1) if mark}


@pytest.mark.core
@pytest.mark.parametrize("chains", [60, pytest.param(2000, marks=pytest.mark.soak)])
def test_integer_and_boolean_ops_give_what_they_give_on_the_cpu(tmp_path, chains):
    job = dry_run(tmp_path, "values_chains.py", chains)
    assert job.truth == [{"wrong": [], "used_cpu_generator": False}]
    assert guesses(job) == []


@pytest.mark.core
def test_exactly_the_lines_that_depend_on_a_guess_are_reported(tmp_path):
    job = dry_run(tmp_path, "values_plain.py", gpus=2)
    (kept,) = results(job)["thresholds"]
    assert guessed_lines(job) == marked_lines("values_plain.py")
    threshold = jobs.line_of(JOBS / "values_plain.py", "len(scores[scores > threshold])")
    factors = [each["times_larger"] for each in guesses(job) if each["line"] == threshold]
    assert factors == pytest.approx([2, 10_000 / kept], abs=0.01)
    assert [each["decides"] for each in guesses(job) if each["file"] is None] == ["size"]  # on autograd's thread


def test_neither_the_allocations_nor_the_trace_show_the_observer(tmp_path):
    observed = dry_run(tmp_path / "observed", "values_unchanged.py", 3)
    plain = jobs.run(tmp_path / "plain", JOBS / "values_unchanged.py", 3, gpus=1, simulator=(), fresh=True)
    assert observed.truth == plain.truth
    blocks = "SELECT device, op, requested_bytes, count(*) FROM allocations GROUP BY ALL ORDER BY ALL"
    assert traces.values(observed, blocks) == traces.values(plain, blocks)


def test_integers_stay_computed_through_collectives(tmp_path):
    job = dry_run(tmp_path, "values_ranks.py", gpus=2, ranks=2)
    found = results(job)
    assert found["token_counts"] == [list(range(1, 100, 2))] * 2
    assert found["gathered"] == [[["x", "xx"], [[0, 7], [1, 7]]]] * 2
    assert (found["broadcast"], found["dtensor"], set(found["received"])) == ([10, 10], [4, 4], {None, 10})
    assert guessed_lines(job) == marked_lines("values_ranks.py")


def test_a_rank_with_no_peers_gets_its_own_values_back(tmp_path):
    place = {"RANK": 3, "LOCAL_RANK": 0, "WORLD_SIZE": 4}
    plan = protocol.Plan(world_size=4, rank=3)
    job = dry_run(tmp_path, "values_ranks.py", simulator=["--no-peers"], plan=plan, env=place)
    found = results(job)
    assert found["token_counts"] == [list(range(12, 212, 4))]
    assert (found["gathered"], found["dtensor"]) == ([[["xxxx"] * 4, [[3, 7]] * 4]], [8])
    assert guessed_lines(job) == marked_lines("values_ranks.py")


def test_generation_experts_trainers_and_detection_run(tmp_path):
    job = dry_run(tmp_path, "values_models.py")
    assert set(results(job)) == {"generate", "experts", "trainer", "detection"}
    training = jobs.line_of(JOBS / "values_models.py", "trainer.train()")
    in_trainer = {
        (each["decides"], Path(each["library_file"]).name) for each in guesses(job) if each["line"] == training
    }
    assert in_trainer == {("branch", "trainer.py")}


@pytest.mark.parametrize("scenes", [["triton"], pytest.param([], marks=pytest.mark.soak)], ids=["triton", "compiled"])
def test_what_a_triton_kernel_writes_is_a_guess_and_what_it_reads_is_not(tmp_path, scenes):
    caches = {"TRITON_CACHE_DIR": tmp_path / "triton", "TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor"}
    job = dry_run(tmp_path, "values_kernels.py", *scenes, env=caches)
    results(job)
    marked = sorted(marked_lines("values_kernels.py"))
    assert sorted(guessed_lines(job)) == (marked[:2] if scenes else marked)


@pytest.mark.soak
def test_guesses_are_the_same_in_every_run(tmp_path):
    first, second = (dry_run(tmp_path / name, "values_plain.py", gpus=2) for name in ("first", "second"))
    assert results(first) == results(second)
