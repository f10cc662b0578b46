"""A GPU's ledger adds up to what NVML reported, and calls nothing foreign without proof."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memtrace_analysis
from support.synthetic import MS, Run

PARTS = "SELECT rank, part, bytes FROM gpu_ledger WHERE bytes <> 0 ORDER BY ALL"


def trainer(run, **context):
    process = run.process(rank=len(run.processes))
    process.context(0, 300, **context)
    process.context(0, 40, kind="communicator")
    process.segment(1000)
    process.alloc(600)
    return process


def test_each_part_is_named_and_the_rest_is_unattributed(run, opened):
    process = trainer(run)
    run.sample("GPU-0", 2000, {process.pid: 1350, 55: 500}, foreign=[55])
    sql = opened(run.write())
    assert sql(PARTS) == [
        (0, "cache", 400), (0, "context", 300), (0, "libraries", 40), (0, "tensors", 600), (0, "unattributed", 10),
        (None, "foreign", 500), (None, "unattributed", 150),
    ]  # fmt: skip
    columns = "allocated_bytes, reserved_bytes, context_bytes, library_bytes, foreign_bytes, unattributed_bytes"
    assert sql(f"SELECT {columns} FROM gpu_peaks") == [(600, 1000, 300, 40, 500, 160)]


def test_in_a_container_pids_match_by_their_contexts_and_none_is_foreign(run, opened):
    trainer(run, nvml_pid=90_001)
    unmatched = trainer(run, nvml_pid=None)
    run.sample("GPU-0", 3500, {90_001: 1340, 90_002: 1340, unmatched.pid: 20, 55: 800}, foreign=[55])
    sql = opened(run.write())
    assert sql("SELECT DISTINCT rank, matched_by FROM gpu_ledger WHERE rank >= 0 ORDER BY ALL") == [
        (0, "context"),
        (1, None),
    ]
    assert sql("SELECT part, bytes FROM gpu_ledger WHERE process_id IS NULL") == [("unattributed", 820)]
    assert sql("SELECT foreign_bytes FROM gpu_peaks") == [(None,)]


def test_tensors_are_exact_at_a_sample_in_the_midst_of_a_busy_file(run, opened):
    process, expected = trainer(run), []
    for size in range(1, 3000):
        block = process.alloc(size % 400)
        process.free(process.alloc(1, device=-1))
        if size % 701 == 0:
            expected.append((run.sample("GPU-0", 1340, {process.pid: 1340}), 600 + size % 400))
        process.free(block)
    assert opened(run.write())("SELECT ts_ns, bytes FROM gpu_ledger WHERE part = 'tensors' ORDER BY ALL") == expected


@pytest.mark.parametrize(
    ("sampled", "last_rise", "grows"),
    [(range(12), 11, True), (range(12), 5, False), ([0, *range(5, 12)], 11, None), ([*range(6), 11], 11, None)],
)
def test_growth_outside_the_allocator_is_not_denied_for_lack_of_samples(run, opened, sampled, last_rise, grows):
    process = trainer(run)
    for second in range(12):
        run.advance(1000 * MS)
        if second in sampled:
            used = 1340 + (min(second, last_rise) << 29)
            run.sample("GPU-0", used, {process.pid: used})
    assert opened(run.write())("SELECT grows FROM _outside_totals") == [(grows,)]


def test_the_representative_sample_is_the_fullest_that_nothing_disturbed(run, opened):
    process = trainer(run)
    settled = run.sample("GPU-0", 1340, {process.pid: 1340})
    process.free(*process.live.values())
    run.sample("GPU-0", 1340, {process.pid: 1340})
    process.context(0, 0, kind="library", end_ns=run.now + 10 * MS)
    skewed = run.sample("GPU-0", 5000, {process.pid: 5000})
    sql = opened(run.write())
    assert sql("SELECT ts_ns FROM gpu_samples WHERE NOT settled") == [(skewed,)]
    assert sql("SELECT DISTINCT ts_ns, source FROM gpu_breakdown") == [(settled, "nvml")]


def test_an_unmeasured_context_is_estimated_from_what_is_left_over(run, opened):
    process = run.process()
    process.alloc(600)
    run.sample("GPU-0", 900, {process.pid: 900})
    assert opened(run.write())("SELECT bytes, estimated FROM gpu_ledger WHERE part = 'context'") == [(300, True)]


def test_without_nvml_the_breakdown_is_the_allocators_and_the_rest_is_unknown(run, opened):
    process = run.process()
    process.context(0, None)
    process.segment(1000)
    process.free(process.alloc(600))
    sql = opened(run.write())
    assert sql("SELECT part, bytes, source FROM gpu_breakdown") == [
        ("cache", 400, "allocator"),
        ("tensors", 600, "allocator"),
    ]
    assert sql("SELECT contexts, context_bytes, used_bytes FROM gpu_peaks") == [(1, None, None)]


PIDS = st.sampled_from([1000, 1001, 55, 90_001])


@settings(max_examples=8)
@given(
    st.lists(st.none() | PIDS, min_size=2, max_size=2),
    st.lists(st.dictionaries(PIDS, st.none() | st.integers(0, 3000)), min_size=1, max_size=6),
)
def test_whatever_nvml_says_each_sample_adds_up(tmp_path_factory, seen_as, listings):
    run = Run(tmp_path_factory.mktemp("ledger"))
    members, expected = [trainer(run, nvml_pid=pid) for pid in seen_as], []
    for number, listing in enumerate(listings):
        members[number % 2].alloc(10)
        expected.append({"ts_ns": run.sample("GPU-0", 4000 + number, listing, foreign=[55]), "bytes": 4000 + number})
    with memtrace_analysis.open(run.write()) as trace:
        totals = trace.sql("SELECT ts_ns, sum(bytes) AS bytes FROM gpu_ledger GROUP BY ALL ORDER BY ALL")
    assert totals.rows.to_pylist() == expected
