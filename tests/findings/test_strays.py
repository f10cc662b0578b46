"""Memory on a GPU that is not the process's own, or not the job's."""

import pytest

from support import jobs, scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

SCENARIOS = ["three_causes", "three_causes:fixed", "barrier", "barrier:fixed", "late", "empties_cache", "alone"]


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_attempts(record, "strays.py", *SCENARIOS, gpus=4)


def test_three_causes_give_three_findings_each_with_its_own_fix(scenario):
    faulty = scenario("three_causes")
    found = {finding.ranks[0]: finding for finding in faulty.diagnosis.findings if finding.severity == "warning"}
    assert [kind for kind, _ in faulty.problems] == ["stray_context"] * 3
    assert {rank: (finding.ranks, finding.device, place(finding)) for rank, finding in found.items()} == {
        0: ([0], "cuda:2", faulty.place("map_location=device if fixed else None)")),
        1: ([1], "cuda:0", faulty.place("# in a thread")),
        3: ([3], "cuda:1", faulty.place("mem_get_info(device if fixed else 1)")),
    }
    assert "map_location" in found[0].fix and "thread" in found[1].fix and "own GPU" in found[3].fix
    assert found[0].bytes - found[3].bytes >= 64 * MIB
    assert scenario("three_causes:fixed").problems == []


def test_the_crowded_gpu_is_named_as_nvidia_smi_names_it(scenario):
    finding = scenario("barrier").only_problem("stray_context")
    assert (finding.ranks, finding.device) == ([1, 2], "cuda:0")
    assert place(finding) == scenario("barrier").place("# on the current device")
    assert "GPU 1 (cuda:0)" in finding.title
    assert scenario("barrier:fixed").problems == []


def test_a_set_device_that_comes_too_late_is_to_be_moved(scenario):
    finding = scenario("late").only_problem("stray_context")
    assert (finding.ranks, place(finding)) == ([1], scenario("late").place("pin_memory()"))
    assert finding.fix.startswith("move torch.cuda.set_device(local_rank) above")


def test_a_lone_process_can_use_the_wrong_gpu_but_emptying_the_cache_creates_no_context(scenario):
    assert place(scenario("alone").only_problem("stray_context")) == scenario("alone").place("synchronize()")
    assert scenario("empties_cache").problems == []


def test_another_job_is_foreign_only_on_the_gpu_that_this_one_uses(record):
    script = jobs.JOBS / "distributed_faults" / "neighbour.py"
    job = record(script, gpus=2, env={"TORCH_MEMTRACE": None})
    beside, apart = (scenario_jobs.Scenario(script, job.trace, attempt, job.truth) for attempt in (0, 1))
    finding = beside.only_problem("foreign_process")
    assert finding.device == "cuda:1"
    assert 2048 * MIB <= finding.bytes < 3072 * MIB
    assert f"process {job.truth[0]['pid']}," in finding.summary
    assert apart.kinds == []
