import contextlib

import pytest

import memtrace_analysis
from memtrace_analysis.engine import cache
from support.synthetic import Run


@pytest.fixture(autouse=True)
def summaries(tmp_path, monkeypatch):
    """A cache of summaries for this test alone. Jobs keep the usual cache, which holds the built probe."""
    monkeypatch.setattr(cache, "directory", lambda: tmp_path / "summaries")
    return tmp_path / "summaries"


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "runs" / "run")


@pytest.fixture
def opened():
    """opened(path) gives a function from SQL to a list of tuples, with `notes` as its attribute."""
    with contextlib.ExitStack() as traces:

        def open_trace(path, **options):
            trace = traces.enter_context(memtrace_analysis.open(path, **options))

            def select(statement, **parameters):
                result = trace.sql(statement, **parameters)
                select.notes = " ".join(result.notes)
                return [tuple(row.values()) for row in result.rows.to_pylist()]

            return select

        yield open_trace
