"""Host RAM outside tensors, and /dev/shm."""

import resource
import subprocess

import pytest

from support import diagnoses, scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place
from support.synthetic import Run


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "host.py", check=False, fresh=True)


def warnings(scenario, kind):
    return [finding for finding in scenario.among(kind) if finding.severity != "info"]


@pytest.mark.parametrize(("name", "advice"), [("kept_arrays", "only grows"), ("freed_arrays", "malloc_trim")])
def test_growth_outside_tensors_is_what_proc_shows_and_gets_the_fix_that_works(scenario, name, advice):
    faulty, fixed = scenario(name), scenario(f"{name}_fixed")
    assert fixed.truth("growth") < faulty.truth("growth") / 10
    finding = faulty.only_problem("host_growth")
    assert faulty.truth("growth") / 3 < finding.bytes < 1.1 * faulty.truth("growth")
    assert advice in finding.fix
    assert fixed.problems == []


@pytest.mark.parametrize(
    ("name", "where", "advice"),
    [
        ("kept_bytes", "Grew before: aten::zeros", "only grows"),
        ("changing_shapes", "Grew in: aten::conv2d", "few shapes"),
    ],
)
def test_growth_in_a_short_job_has_the_op_under_which_it_grew(scenario, name, where, advice):
    faulty, fixed = scenario(name), scenario(f"{name}_fixed")
    if name == "changing_shapes" and faulty.truth("growth") < 100 * MIB:
        pytest.skip("this build of torch caches no large kernels for convolutions")
    (finding,) = warnings(faulty, "host_growth")
    assert where in finding.summary and advice in finding.fix and place(finding) == faulty.place(f"# {name}")
    assert faulty.truth("growth") / 3 < finding.bytes < 1.1 * faulty.truth("growth")
    assert fixed.truth("growth") < faulty.truth("growth") / 5 and warnings(fixed, "host_growth") == []


@pytest.mark.parametrize("name", ["longer_batches", "longer_batches_sampled"])
def test_freed_tensors_that_malloc_keeps_while_batches_get_longer_are_no_growth(scenario, name):
    assert warnings(scenario(name), "host_growth") == []


def test_kept_tensors_from_a_loaders_workers_hold_a_file_descriptor_each(scenario):
    faulty, fixed = scenario("kept_batches"), scenario("kept_batches_fixed")
    assert faulty.truth("files") >= 140 and fixed.truth("files") < 10
    (leak,) = warnings(faulty, "leak")
    assert (leak.kept_by, place(leak)) == ("kept_batches(): positions[*]", faulty.place("# kept_batches"))
    assert "shared memory and a file descriptor" in leak.summary and "of the 256 " in leak.summary
    assert leak.bytes == pytest.approx(faulty.truth("files") * resource.getpagesize(), rel=0.1)
    assert ".clone()" in leak.fix and "`positions`" in leak.fix
    assert fixed.among("leak") == []


def test_workers_that_copy_a_list_are_named_with_their_loader(scenario):
    faulty, fixed = scenario("workers"), scenario("workers_fixed")
    finding = faulty.only_problem("host_growth")
    assert place(finding) == faulty.place("# workers")
    assert faulty.truth("private") / 3 < finding.bytes < 1.1 * faulty.truth("private")
    assert "NumPy arrays" in finding.fix
    assert fixed.problems == []


def test_what_a_worker_allocates_is_not_a_copy_of_the_dataset(scenario):
    job = scenario("large_samples")
    assert job.rows("SELECT max(private_bytes) >= 100 << 20 FROM host_memory WHERE role = 'loader_worker'") == [(True,)]
    assert job.problems == []


def test_a_request_that_the_host_refuses_is_an_oom(scenario):
    oom = scenario("refused").only_problem("oom")
    assert (oom.severity, oom.device, oom.bytes) == ("error", "cpu", 1 << 50)
    assert place(oom) == scenario("refused").place("# refused")


def test_a_small_dev_shm_is_a_warning_when_nearly_full_and_an_error_when_it_ends_the_job(record):
    mount = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this system gives no process a /dev/shm of its own")
    scenario = scenario_jobs.as_runs(record, "small_shm.py", check=False, fresh=True)
    assert scenario("small_batches").problems == []
    warning, error = (
        scenario("nearly_full").only_problem("shm_pressure"),
        scenario("too_small").only_problem("shm_pressure"),
    )
    assert (warning.severity, place(warning)) == ("warning", scenario("nearly_full").place("# loader"))
    assert 48 * MIB <= warning.bytes <= 64 * MIB
    assert (error.severity, error.bytes) == ("error", 64 * MIB)


@pytest.mark.parametrize(("sampled_step", "kinds"), [(4, []), (38, ["host_growth"])])
def test_new_highs_that_malloc_may_have_kept_need_a_late_sample_that_says_it_did_not(tmp_path, sampled_step, kinds):
    """When a writer samples is up to the scheduler, so this trace is synthetic."""
    process = Run(tmp_path / "run").process(rank=0)
    process.alloc(80 * MIB, device=-1)
    for step in range(40):
        process.free(process.alloc(MIB, process.site(phase="forward"), device=-1))
        process.row("host_rises", step=step, site_id=0, in_op=False, bytes=2 * MIB)
        if step == sampled_step:
            process.row("host_samples", step=step, pid=process.pid, role="self", malloc_free_bytes=5 * MIB)
        process.step()
        process.window(device=-1)
    found = diagnoses.diagnosed(process.run.write(), only=("host_growth",)).findings
    assert [finding.kind for finding in found] == kinds
