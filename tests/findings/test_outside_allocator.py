"""GPU memory that is not the allocator's: the libraries', NCCL's, the driver's, and what NVML cannot place."""

import pytest

import memtrace_analysis
from support import diagnoses, jobs, scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place
from support.synthetic import GPU_BYTES, Run

SCENARIOS = ("starves", "starves:fixed", "fills", "registers", "connects", "confined", "crowds")
MACHINE = ["--memory-gib", 2, "--kernel-mib", 20, "--reserve-mib", 400]


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_attempts(record, "outside.py", *SCENARIOS, gpus=2, simulator=MACHINE)


def test_a_library_that_fails_beside_unused_cache_is_an_oom(scenario):
    starves = scenario("starves")
    finding = starves.only_problem("oom")
    assert (finding.severity, place(finding)) == ("error", starves.place("# the first product"))
    assert "not enough free memory for cuBLAS" in finding.summary and "unused in PyTorch's cache" in finding.summary
    assert finding.bytes == pytest.approx(starves.truth("idle"), abs=MIB) and "empty_cache()" in finding.fix
    assert starves.rows("SELECT requester FROM ooms") == [("CUDA",), ("cuDNN",), ("NCCL",), ("cuBLAS",)]
    assert scenario("starves:fixed").rows("SELECT count(*) FROM ooms") == [(0,)]


def test_the_question_says_so_too(scenario):
    answer = jobs.memtrace("query", "why did it run out of memory", scenario("starves").path, "--attempt", 0).stdout
    assert "ran out of memory on cuda:0 for cuBLAS" in answer and "1.69 GiB was unused" in answer
    assert "not a failed allocation" not in answer


def test_without_the_probe_the_exception_tells_it(record):
    env = {"CXX": "no-such-compiler", "TORCH_MEMTRACE_CACHE": "empty-cache"}
    starves = scenario_jobs.as_attempts(record, "outside.py", "starves", gpus=1, simulator=MACHINE, env=env)("starves")
    (finding,) = starves.among("oom")
    assert starves.rows("SELECT DISTINCT value FROM facts WHERE key = 'mode'") == [('"fallback"',)]
    assert "not enough free memory for cuBLAS" in finding.summary and "unused in PyTorch's cache" in finding.summary
    assert place(finding) == starves.place("# the first product")


def test_a_context_that_cannot_be_created_is_told_whose_cache_took_it(scenario):
    (finding,) = scenario("crowds").among("oom")
    assert (finding.ranks, place(finding)) == ([1], scenario("crowds").place("# the second context"))
    assert (
        "a new CUDA context" in finding.summary
        and "rank 0, which held 2 GiB, of which 1.71 GiB was unused" in finding.summary
    )


def test_the_drivers_reserve_is_not_headroom(scenario):
    fills = scenario("fills")
    assert set(fills.rows("SELECT total_bytes, driver_bytes FROM gpus")) == {(fills.truth("capacity"), 400 * MIB)}
    with memtrace_analysis.open(fills.path, attempt=fills.attempt) as trace:
        own, other = (trace.whatif(**change).rows.to_pylist()[-1] for change in ({}, {"gpu_memory": "2448MiB"}))
    assert (own["fits"], other["fits"], other["room_bytes"]) == (False, False, own["room_bytes"])


def test_the_jobs_own_memory_is_not_blamed_on_other_processes_where_nvml_gives_no_sizes(record):
    machine = ["--memory-gib", 2, "--kernel-mib", 80, "--nvml", "zero-sizes"]
    fills = scenario_jobs.as_attempts(record, "outside.py", "fills", gpus=1, simulator=machine)("fills")
    (finding,) = fills.among("oom", "foreign_process")
    assert "The GPU was full" in finding.summary and "NVML does not say who held another 720 MiB" in finding.summary
    assert fills.rows("SELECT min(bytes) >= 0 FROM gpu_breakdown") == [(True,)]


def test_nccls_buffers_are_counted_whenever_it_allocates_them(record, scenario):
    connects = scenario("connects")
    log = record(connects.script, *SCENARIOS, gpus=2, simulator=MACHINE).simulator_log
    pid = connects.truth("pid", rank=0)
    taken = [row["bytes"] for row in log if (row["pid"], row["kind"], row["event"]) == (pid, "nccl", "alloc")]
    seen = "SELECT sum(bytes) FROM driver_calls WHERE rank = 0 AND bytes > 0 AND group_name = '0'"
    assert len(taken) == 5 and connects.rows(seen) == [(sum(taken),)]


def test_each_gpu_is_sampled_where_each_task_sees_only_its_own(scenario):
    confined = scenario("confined")
    sampled = "SELECT gpu_uuid, any_value(gpu_index), max(used_bytes) FROM gpu_samples JOIN gpus USING (gpu_uuid)"
    rows = confined.rows(f"{sampled} WHERE ts_ns < (SELECT max(start_ns) FROM collectives) GROUP BY ALL ORDER BY 2")
    assert rows == [(confined.truth("uuid", rank), rank, confined.truth("used", rank)) for rank in (0, 1)]


def test_registered_memory_is_pinned_memory_until_it_is_unregistered(scenario):
    held = "SELECT device, sum(bytes) FROM holders WHERE moment = 'end' AND device IN ('cpu', 'pinned') GROUP BY ALL"
    assert dict(scenario("registers").rows(held)) == {"pinned": scenario("registers").truth("pinned"), "cpu": 16 * MIB}


@pytest.mark.parametrize(("held", "is_blamed"), [(900 * MIB, False), (3072 * MIB, True)])
def test_a_desktops_share_is_no_warning_and_no_cause(tmp_path, held, is_blamed):
    run, capacity = Run(tmp_path), GPU_BYTES
    process = run.process(gpus=["GPU-a"], exit={"state": "exception", "type": "OutOfMemoryError"})
    process.context(0, 300 * MIB, process.site(line=1))
    tensors = capacity - held - 310 * MIB
    process.alloc(tensors, process.site(line=2), address=process.segment(tensors)["address"])
    run.advance(10**9)
    run.sample("GPU-a", capacity - 10 * MIB, {process.pid: 300 * MIB + tensors, 77: held}, foreign=[77])
    process.oom(64 * MIB, process.site(line=3), device_free_bytes=10 * MIB)
    found = diagnoses.diagnosed(run.write(), only=("oom", "foreign_process")).findings
    assert [finding.severity for finding in found] == ["error", "warning" if is_blamed else "info"]
    assert ("not known to be the job's" in found[0].summary) == is_blamed
