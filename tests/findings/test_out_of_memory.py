import pytest

from support import diagnoses, jobs, scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

SMALL_GPU = ["--memory-gib", 2]
DIRECTORY = jobs.JOBS / "findings"


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "out_of_memory.py", gpus=1, simulator=SMALL_GPU, check=False)


def test_the_oom_that_ended_the_job_is_an_error_and_one_that_it_survived_is_not(scenario):
    fatal = scenario("fatal")
    error = fatal.only_problem("oom")
    assert (error.severity, error.ranks, error.device) == ("error", [0], "cuda:0")
    assert (error.bytes, place(error)) == (100_000 * 256 * 4, fatal.place("# fatal"))
    assert "The GPU was full" in error.summary and "activation" in error.summary and "batch size" in error.fix
    assert [(finding.severity, finding.bytes) for finding in fatal.diagnosis.findings if finding.kind == "oom"][1:] == [
        ("info", 5000 * MIB)
    ]
    assert scenario("fits").problems == []


def test_small_blocks_that_pin_a_segment_are_named_and_expandable_segments_fix_it(scenario):
    faulty, fixed = scenario("pinned_segment"), scenario("pinned_segment_fixed")
    assert faulty.truth("failed") and not fixed.truth("failed")
    finding = faulty.the("fragmentation")
    assert finding.bytes == faulty.truth("reserved") - faulty.truth("allocated")
    assert place(finding) == faulty.place("# small")
    assert "expandable_segments:True" in finding.fix
    assert "fragmented, not full" in faulty.the("oom").summary
    assert not {"oom", "fragmentation"} & set(fixed.kinds)


@pytest.mark.parametrize(
    ("name", "size", "verdict"),
    [
        ("limited", 200, "its own memory limit"),
        ("too_large", 5000, "more than the whole GPU"),
        ("large_request", 1700, "more than was free: tensors took 300 MiB"),
    ],
)
def test_an_oom_says_what_refused_the_request(scenario, name, size, verdict):
    oom = scenario(name).the("oom")
    assert scenario(name).truth("failed")
    assert (oom.severity, oom.bytes, place(oom)) == ("info", size * MIB, scenario(name).place("# attempt"))
    assert verdict in oom.summary and "native recorder" not in oom.fix
    assert "fragmentation" not in scenario(name).kinds


@pytest.mark.parametrize(
    ("name", "cause", "fix"),
    [
        (
            "all_pairs",
            "float32[4096, 4096, 64], computed from float32[4096, 1, 64], float32[1, 4096, 64]",
            "torch.cdist",
        ),
        ("long_sample", "shape [4, 30000, 256] in this step, and was at most [4, 80, 256] before", "truncate"),
        ("copied", "while parameters were being copied", "to the CPU"),
    ],
)
def test_a_special_case_comes_before_the_usual_advice(scenario, name, cause, fix):
    oom = scenario(name).the("oom")
    assert cause in oom.summary and fix in oom.fix


def test_the_layers_of_a_bare_sequential_are_described_since_they_have_no_name(scenario):
    assert "activation checkpointing on each layer of the model" in scenario("bare_sequential").the("oom").fix


def test_a_job_near_its_limit_is_told_what_would_free_memory(scenario):
    crowded, fixed = scenario("crowded"), scenario("crowded_fixed")
    finding = crowded.the("near_limit")
    assert finding.fix.startswith("lower the batch size from 49,000 to 24,500")
    assert finding.saves_bytes == pytest.approx(crowded.truth("peak") - fixed.truth("peak"), rel=0.02)
    assert fixed.kinds == []


def test_a_search_for_the_batch_size_gets_no_warning(scenario):
    assert scenario("smaller_batches").truth("failures") > 0
    assert "oom" in scenario("smaller_batches").kinds
    assert scenario("smaller_batches").problems == []


@pytest.mark.parametrize(("name", "verdict"), [("full", "The GPU was full"), ("pinned", "fragmented, not full")])
def test_a_snapshot_is_explained_from_the_state_at_the_failure(scenario, name, verdict):
    assert verdict in diagnoses.the("oom", scenario("fatal").path.parents[1] / f"{name}.pickle").summary


def test_the_first_oom_is_blamed_on_the_rank_on_the_wrong_gpu_and_the_second_is_a_consequence(record):
    script = DIRECTORY / "crowded_gpu.py"
    job = record(script, gpus=2, ranks=2, simulator=SMALL_GPU, check=False)
    first, stray = diagnoses.diagnosed(job.trace).findings[0], diagnoses.the("stray_context", job.trace)
    assert (first.kind, first.severity, first.ranks, first.bytes) == ("oom", "error", [0], 800 * MIB)
    assert first.line == jobs.line_of(script, "# first")
    assert "rank 1 held" in first.summary
    assert (stray.ranks, stray.line) == ([1], jobs.line_of(script, "misplaced ="))
    assert [kind for kind, _ in diagnoses.problems(job.trace)] == ["oom", "stray_context"]


def test_an_oom_beside_another_job_blames_that_job(record):
    job = record(DIRECTORY / "beside_a_neighbour.py", gpus=1, simulator=SMALL_GPU, check=False)
    assert "not known to be the job's" in diagnoses.the("oom", job.trace).summary
    assert diagnoses.the("foreign_process", job.trace).bytes >= 900 * MIB
