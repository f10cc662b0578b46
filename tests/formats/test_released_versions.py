"""What a release wrote opens whole in every later one.

The files are recordings of tests/jobs/formats_every_table.py. ALL_TABLES was written by commit 012b79a. OLDER are
from before format 1 had its newer tables, and stop before the job's second loop.
"""

import shutil

import pyarrow as pa
import pytest

from formats.files import MIB, ask, findings, peaks
from memtrace_analysis.engine.definitions import public_views
from support import diagnoses, jobs
from torch_memtrace import schema

pytestmark = pytest.mark.core  # it runs every view, and an older Python comes with an older DuckDB
DATA = jobs.ROOT / "tests" / "data"
ALL_TABLES, OLDER = "trace-v1-all-tables.tar.xz", ["trace-v1.tar.xz", "bundle-v1.zip"]
FORMAT_2 = "trace-v2.tar.xz"


@pytest.fixture(scope="module", params=[ALL_TABLES, *OLDER, FORMAT_2])
def released(request, tmp_path_factory):
    """What to open, and a directory with its files."""
    archive, directory = DATA / request.param, tmp_path_factory.mktemp("released")
    shutil.unpack_archive(archive, directory)
    return archive if archive.suffix == ".zip" else directory, directory


def test_the_current_version_has_its_files():
    assert (DATA / f"trace-v{schema.FORMAT_VERSION}.tar.xz").exists()


def test_every_row_that_arrow_finds_is_read(released):
    trace, directory = released
    for table in {file.name.rpartition("-")[0] for file in directory.rglob("*.arrows")} - {"peak", "oom"}:
        written = sum(len(pa.ipc.open_stream(file).read_all()) for file in directory.rglob(f"{table}-*.arrows"))
        assert ask(trace, f"SELECT count(*) AS n FROM _raw_{table}") == [{"n": written}], table
    assert ask(trace, "SELECT DISTINCT damaged_files, missing_events FROM trace_health") == [
        {"damaged_files": 0, "missing_events": 0}
    ]


def empty_views(trace):
    counts = ", ".join(f'(SELECT count(*) FROM {view}) AS "{view}"' for view in public_views())
    return {view for view, rows in ask(trace, f"SELECT {counts}")[0].items() if not rows}


UNUSED_IN_2 = {"data_names", "forked_workers", "terminations", "other_keepers", "retained_graphs", "size_limits"}
ADDED_SINCE_1 = {"slow_segments", "host_rises", "observations", "block_usage", "block_keepers", "form_layouts"}


@pytest.mark.parametrize(
    ("released", "absent"), [(ALL_TABLES, ADDED_SINCE_1 | UNUSED_IN_2), (FORMAT_2, UNUSED_IN_2)], indirect=["released"]
)
def test_the_newer_tables_give_their_answers(released, absent):
    trace, directory = released
    stored = {file.name.rpartition("-")[0] for file in directory.rglob("*.arrows")}
    assert schema.TABLES.keys() - stored == absent
    assert empty_views(trace) == ({"gaps", "waste"} if "block_usage" in absent else {"gaps"})
    assert [note for note in diagnoses.diagnosed(trace).notes if "damaged" in note or "is missing" in note] == []
    kept = "SELECT sum(bytes) AS bytes FROM keepers WHERE rank = 0 AND reason = 'exit' AND path = 'kept[*]'"
    assert ask(trace, kept) == [{"bytes": 18 * MIB}]
    assert ask(trace, "SELECT DISTINCT file, line FROM allocations WHERE bytes = 4 << 20") == [
        {"file": "In[1]", "line": 1}
    ]
    assert {"module": "teacher"} in ask(trace, "SELECT DISTINCT module FROM sites")
    found = [(found["kind"], found["ranks"], found["line"]) for found in findings(trace)]
    assert {("stray_context", 23), ("oom", 26)} <= {(kind, line) for kind, ranks, line in found if ranks == [1]}


@pytest.mark.parametrize("released", OLDER, indirect=True)
def test_every_view_is_filled_and_the_answers_are_the_jobs(released):
    trace, _ = released
    assert empty_views(trace) == {"gaps", "keepers", "waste"}
    assert peaks(trace)[1, "cuda:0"] == 32 * MIB
    assert [(found["kind"], found["ranks"], found["line"]) for found in findings(trace)] == [
        ("stray_context", [1], 23),
        ("leak", [0, 1], 21),
        ("oom", [1], 26),
    ]
