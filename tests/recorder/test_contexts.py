"""Contexts, pinned memory and NVML, against the simulator's log."""

import pytest

from support import jobs
from support.traces import rows, values

SCRIPT = jobs.JOBS / "recorder" / "contexts.py"
SMALL = jobs.JOBS / "recorder" / "small.py"
CONTEXT = 300 * jobs.MIB


@pytest.fixture
def job(record):
    return record(SCRIPT, gpus=6, simulator=())


def logged(job, kind):
    return [entry for entry in job.simulator_log if entry["kind"] == kind and entry["event"] == "alloc"]


@pytest.mark.core
def test_contexts_equal_the_simulators_log(job):
    found = values(job, "SELECT device, function, thread, bytes FROM contexts ORDER BY created_ns")
    assert found == [(f"cuda:{e['gpu']}", e["call"], e["tid"], e["bytes"]) for e in logged(job, "context")]
    assert len(found) == 5


@pytest.mark.core
def test_each_context_has_the_line_that_made_it_and_the_threads_device(job):
    found = {row["device"]: (row["line"], row["current_device"]) for row in rows(job, "FROM contexts")}
    markers = {"cuda:1": "# asks", "cuda:2": "# sets", "cuda:3": "# allocates", "cuda:0": "# pins", "cuda:4": "# waits"}
    assert found == {device: (jobs.line_of(SCRIPT, marker), "cuda:0") for device, marker in markers.items()}


@pytest.mark.core
def test_the_ledger_adds_up_and_tells_contexts_from_libraries(job):
    mismatches = """SELECT gpu_id, ts_ns FROM gpu_ledger JOIN gpu_samples USING (gpu_id, ts_ns)
                    GROUP BY ALL HAVING sum(bytes) <> any_value(used_bytes)"""
    assert values(job, mismatches) == []
    parts = dict(values(job, "SELECT part, sum(bytes) FROM gpu_breakdown GROUP BY ALL"))
    assert parts["context"] == 5 * CONTEXT
    assert parts["libraries"] == sum(entry["bytes"] for entry in logged(job, "handle")) > 0
    assert parts.get("unattributed", 0) == 0


@pytest.mark.core
def test_a_pinned_block_has_its_requested_and_rounded_sizes(job):
    found = values(job, "SELECT requested_bytes, bytes, line FROM allocations WHERE device = 'pinned'")
    assert found == [(3000, 4096, jobs.line_of(SCRIPT, "# pins"))]
    assert values(job, "SELECT max(pinned_bytes) FROM host_memory") == [4096]


@pytest.mark.parametrize("nvml", ["absent", "denied", "no-sizes", "host-pids", "mig"])
def test_an_nvml_that_tells_less_costs_only_what_it_hides(record, nvml):
    job = record(SMALL, "linger", gpus=1, simulator=("--nvml", nvml))
    ((uuid, size, line),) = values(job, "SELECT gpu_uuid, bytes, line FROM contexts")
    assert (size, line) == (None if nvml == "absent" else CONTEXT, jobs.line_of(SMALL, "# product"))
    assert uuid.startswith("MIG-" if nvml == "mig" else "GPU-")
    (missing,) = values(job, "SELECT missing FROM trace_health")
    assert any("NVML" in note for note in missing) == (nvml in ("absent", "denied", "no-sizes"))
    parts = dict(values(job, "SELECT part, sum(bytes) FROM gpu_breakdown GROUP BY ALL"))
    assert not parts.get("foreign")
    if nvml != "absent":
        assert sum(parts.values()) == sum(entry["bytes"] for entry in job.simulator_log)
        assert parts["context"] == CONTEXT


@pytest.mark.parametrize("expandable", [False, True])
def test_a_segment_that_the_driver_is_still_allocating_or_freeing_is_not_unattributed(record, expandable):
    job = record(
        jobs.JOBS / "recorder" / "slow_driver.py",
        gpus=1,
        simulator=("--driver-delay-ms", "1100"),  # NVML is read at least once a second
        env={"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"},
    )
    query = """SELECT ts_ns, settled, sum(abs(bytes)) FROM gpu_ledger JOIN gpu_samples USING (gpu_id, ts_ns)
               WHERE part = 'unattributed' GROUP BY ALL"""
    samples = values(job, query)
    assert {remainder for _, settled, remainder in samples if settled} == {0}
    assert 20 * jobs.MIB in {remainder for _, settled, remainder in samples if not settled}
    (idle,) = job.truth
    assert {settled for ts_ns, settled, _ in samples if idle["from_ns"] < ts_ns < idle["until_ns"]} == {True}


def test_one_process_polls_and_another_takes_over_when_it_ends(record):
    job = record(jobs.JOBS / "recorder" / "pollers.py", gpus=3, ranks=2, simulator=())
    (truth,) = job.truth
    query = """SELECT pid, min(ts_ns), max(ts_ns)
               FROM (SELECT process_id, ts_ns FROM _raw_gpu_samples WHERE gpu_index = 2)
               JOIN processes USING (process_id) GROUP BY pid ORDER BY 2"""
    first, second = values(job, query)  # nobody uses GPU 2, so only a poller samples it
    assert second[0] == truth["pid"] != first[0]
    assert first[2] < second[1]
