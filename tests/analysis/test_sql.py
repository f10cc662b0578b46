"""A user's SQL reads the trace and can do nothing else."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memtrace_analysis
from memtrace_analysis import MemtraceError
from memtrace_analysis.engine import syntax
from support.replay import random_run


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    random_run(directory, 1, processes=2, events=100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_MEMTRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        trace = memtrace_analysis.open(directory)
    with trace:
        yield trace


@pytest.mark.parametrize(
    "statement",
    ["", "SELECT 1; SELECT 2", "DROP VIEW peaks", "COPY (SELECT 1) TO 'out.csv'", "SET threads = 1", "ATTACH 'x.db'"],
)
def test_anything_but_one_select_is_refused(trace, statement):
    with pytest.raises(MemtraceError, match="exactly one SELECT"):
        trace.sql(statement)


@pytest.mark.parametrize("reader", ["read_text('{}')", "read_csv('{}')", "glob('{}')", "'{}'"])
def test_files_cannot_be_read(trace, tmp_path, reader):
    (tmp_path / "private.csv").write_text("a\n1\n")
    with pytest.raises(MemtraceError, match=r"no files|no view"):
        trace.sql("SELECT * FROM " + reader.format(tmp_path / "private.csv"))


def test_mistakes_say_what_there_is(trace):
    with pytest.raises(MemtraceError, match=r"Did you mean peaks\? The views are: allocations"):
        trace.sql("SELECT * FROM peeks")
    with pytest.raises(MemtraceError, match=r"(?s)peak_ns.*--schema"):
        trace.sql("SELECT peek_ns FROM peaks")


@pytest.mark.parametrize(
    "statement",
    [
        'SELECT 1 FROM (VALUES (1)), "Gpus", main.peaks',
        "WITH peaks AS (SELECT 1) FROM peaks; -- from nowhere",
        "DESCRIBE steps",
        'DESCRIBE "steps"',
        "FROM query_table('peaks')",
        "FROM information_schema.columns WHERE table_name = 'ooms'",
        "SELECT * FROM (SHOW TABLES) WHERE name = 'windows'",
        "FROM allocations a JOIN allocations b USING (process_id, allocation_id) LIMIT 1",
    ],
)
def test_views_are_found_however_they_are_named(trace, statement):
    with trace._database.clone() as fresh:
        assert len(fresh.select(statement, max_rows=100).rows) > 0


def test_sums_are_integers_and_no_column_hides_another(trace):
    assert trace.sql("SELECT sum(2) AS n, $x AS n", x=3).rows.to_pylist() == [{"n": 2, "n_1": 3}]


def test_limits_on_time_rows_and_memory_leave_the_connection_usable(trace):
    with trace._database.clone(memory_limit="64MB") as limited:
        with pytest.raises(MemtraceError, match=r"stopped after 0\.2 s"):
            limited.select("SELECT sum(hash(range)) FROM range(1000000000000000)", seconds=0.2)
        with pytest.raises(MemtraceError, match=r"stopped after 0\.2 s"):
            limited.select("SELECT sum(hash(range)) FROM range($n)", {"n": 10**15}, seconds=0.2, max_rows=1)
        with pytest.raises(MemtraceError, match="more memory"):
            limited.select("SELECT list(range) FROM range(100000000)")
        result = limited.select("FROM range(1000000000000)", max_rows=3, seconds=30)
    assert (len(result.rows), result.notes) == (3, ["Only the first 3 rows are shown."])


def test_ctrl_c_stops_an_endless_query(trace):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            trace.sql("SELECT sum(hash(range)) FROM range(1000000000000000)")
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert len(trace.sql("SELECT 1").rows) == 1


def test_threads_with_clones_of_their_own_agree(trace):
    def count(_):
        with trace._database.clone() as own:
            return own.rows("SELECT (SELECT count(*) FROM allocations) AS a, (SELECT count(*) FROM holders) AS h")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, range(6))) == [count(None)] * 6


def test_chosen_points_in_time_do_not_leak_into_the_shared_tables(run):
    process = run.process()
    segment = process.segment(512)
    process.free(process.alloc(100, address=segment["address"]))
    with memtrace_analysis.open(run.write()) as trace:
        with trace._database.at("SELECT 0 AS process_id, 'cuda:0' AS device, $t AS ts_ns", t=process.last_ns) as later:
            assert later.rows("SELECT allocated_bytes AS bytes FROM moments") == [{"bytes": 0}]
            assert later.rows("SELECT moment, free_bytes FROM segments") == [{"moment": "instant", "free_bytes": 512}]
            assert later.rows("SELECT bytes FROM gpu_breakdown WHERE part = 'tensors'") == [{"bytes": 100}]
        assert trace.sql("SELECT max(allocated_bytes) FROM moments").rows[0].to_pylist() == [100]
    with pytest.raises(MemtraceError, match="closed"):
        trace.sql("SELECT 1")


@given(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text() | st.lists(st.text("'\\$-a"), min_size=1)
)
def test_an_inlined_parameter_reads_back_as_itself(trace, value):
    statement = syntax.inline("SELECT $value AS value, '$value' AS text -- it's $other", {"value": value})
    assert trace.sql(statement).rows.to_pylist() == [{"value": value, "text": "$value"}]
