"""No question claims a filter that it then ignores."""

import pytest

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import CATALOG, statement
from memtrace_analysis.questions.catalog import PROCESS_FILTERS

VALUES = {
    "devices": "cuda:1", "exclude_devices": "cuda:0", "ranks": 0, "exclude_ranks": 0, "local_ranks": 1, "nodes": 0,
    "exclude_nodes": 0, "role": "loader_worker", "limit": 1, "between": "phase", "phase": "backward",
    "exclude_phase": "other", "category": "parameter", "exclude_category": "unknown", "op": "linear",
    "exclude_op": "aten::empty", "module": "layer 1,encoder", "exclude_module": "decoder", "line": 50,
    "file": "questions_training.py", "call": "validate", "region": "eval", "min_bytes": 777, "max_bytes": 777777,
    "requested_bytes": 777, "steps": 2, "min_step": 4, "max_step": 2, "born_min_step": 1, "born_max_step": 1,
    "since_seconds": -0.001, "until_seconds": 0.001, "freed_in": "gc", "dtype": "uint8", "exclude_dtype": "uint8",
    "last_dimension": 2048, "after": "forward", "during": "backward", "per": "parameter", "stack": True,
    "variable": "kept", "last": 2, "setting": "optimizer",
}  # fmt: skip
IN_SQL = [name for name in CATALOG if name != "whatif"]  # tests/whatif runs each of its changes for real


@pytest.mark.parametrize("name", IN_SQL)
def test_each_filter_of_a_question_changes_its_query(trace, name):
    (process,) = trace.sql("SELECT host, pid FROM processes WHERE rank = 1").rows.to_pylist()
    values = VALUES | {"hosts": process["host"], "pids": process["pid"]}
    plain = trace.query(name)
    ignored = []
    # Every way of naming processes becomes one parameter, so one question is enough to try them all.
    keys = CATALOG[name].filters - {"recorded_batch_size"}  # which only `per` uses; tests/whatif tries that
    for key in sorted(keys - (set() if name == "peak" else PROCESS_FILTERS - {"ranks"})):
        try:
            answer = trace.query(name, **{key: values[key]})
        except MemtraceError as error:
            assert "nothing to compare" in str(error)
            continue
        if (answer.sql, answer.notes) == (plain.sql, plain.notes):
            ignored.append(key)
    assert ignored == []


@pytest.mark.parametrize("name", IN_SQL)
def test_leaving_out_the_filters_that_are_unset_changes_no_answer(trace, name, monkeypatch):
    short = trace.query(name)
    monkeypatch.setattr(statement, "_without_unused_lines", lambda sql, _: sql)
    whole = trace.query(name)
    assert (whole.rows, whole.notes) == (short.rows, short.notes)
    assert trace.sql(short.sql).rows.to_pylist() == short.rows.to_pylist()
