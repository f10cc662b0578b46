"""What the engine relies on in the files under queries/."""

import contextlib
import os
import re

import pyarrow as pa
import pytest

from memtrace_analysis.engine import cache, relations, syntax
from memtrace_analysis.engine.definitions import DIRECTORY, defined_in, definitions
from memtrace_analysis.engine.session import Session
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.runs import Run, find_run
from torch_memtrace import schema

TEXTS = {path: path.read_text() for path in DIRECTORY.rglob("*.sql")}
FILE_OF = {name: path for path, text in TEXTS.items() for name in defined_in(text)}
SELECTS = {path: [each.select for each in defined_in(text).values()] or [text] for path, text in TEXTS.items()}


@pytest.fixture(scope="module")
def session():
    with contextlib.closing(Session(threads=1)) as opened:
        yield opened


def test_each_name_is_defined_once_and_a_relation_in_a_file_of_its_name():
    assert sum(text.count("\nCREATE ") + text.startswith("CREATE ") for text in TEXTS.values()) == len(definitions())
    assert [name for name, each in definitions().items() if each.kind != "MACRO" and FILE_OF[name].stem != name] == []


def test_every_file_is_whole_sql_whose_private_names_exist_and_all_are_used(session, run):
    run.process()
    known = relations.of(find_run(run.write(), None))
    mentioned = set()
    for path, selects in SELECTS.items():
        for select in selects:
            assert len(session._connection.extract_statements(select)) == 1, path
            mentioned |= set(syntax.mentions(select).names)
    assert {name for name in mentioned if name.startswith("_")} - set(known) == set()
    assert {name for name in definitions() if name.startswith("_")} <= mentioned


def test_the_quick_search_for_names_finds_what_duckdbs_parser_does(session):
    known = set(relations.of(Run.empty()))
    for path, selects in SELECTS.items():
        for select in selects:
            quick, parsed = syntax.mentions(select), syntax.parse(session._connection, select)
            assert (known & set(quick.names), quick.parameters) == (known & set(parsed.names), parsed.parameters), path


def test_no_step_of_a_query_has_the_name_of_a_relation():
    """That relation would be computed for nothing, and a reader could take the one for the other."""
    steps = [
        (path.name, name)
        for path, text in TEXTS.items()
        for name in re.findall(r"(\w+) AS (?:NOT |MATERIALIZED )*\(", text)
    ]
    assert [(file, name) for file, name in steps if name in definitions() and file != f"{name}.sql"] == []


def test_event_kinds_have_the_schemas_numbers_and_are_never_written_as_numbers(session):
    assert [session.rows(f"SELECT _kind('{kind.name.lower()}') AS n")[0]["n"] for kind in schema.Kind] == list(
        schema.Kind
    )
    labels = session.rows("SELECT _category(range, NULL) AS name FROM range(1, $n)", n=len(schema.CATEGORIES))
    assert [row["name"] for row in labels] == list(schema.CATEGORIES[1:])
    assert [row["how"] for row in session.rows("SELECT _freed_in(range) AS how FROM range(3)")] == list(schema.FREED_IN)
    assert [path for path, text in TEXTS.items() if re.search(r"\bkind (\W+|IN \(|NOT IN \(|BETWEEN )\d", text)] == []


def test_top_allocations_stays_shallow():
    """Counted in files, from the question's own to those that read only sources, and with every filter in use."""
    depths = {}

    def depth(path):
        if path not in depths:
            names = {name for select in SELECTS[path] for name in syntax.mentions(select).names}
            read = {FILE_OF.get(name) for name in names if not name.startswith("_summary_")} - {None, path}
            depths[path] = 1 + max(map(depth, read), default=0)
        return depths[path]

    assert depth(DIRECTORY / "questions" / "top_allocations.sql") <= 11
    assert len(depths) <= 41


def test_a_table_that_is_passed_to_one_query_is_gone_for_the_next(session):
    assert session.rows("SELECT n + $n AS n FROM given", given=pa.table({"n": [1]}), n=2) == [{"n": 3}]
    assert session.rows("FROM (SHOW TABLES)") == []


@pytest.mark.parametrize("changed", ["queries/any/new/folder/x.sql", "package/any/new/folder/x.py"])
def test_a_change_to_any_source_file_outdates_the_cache(tmp_path, monkeypatch, changed):
    (path := tmp_path / changed).parent.mkdir(parents=True)
    path.touch()
    monkeypatch.setattr(cache, "DIRECTORY", tmp_path / "queries")
    monkeypatch.setattr(cache, "PACKAGE", tmp_path / "package")
    before = cache._analysis_version.__wrapped__()
    os.utime(path, (1, 1))
    assert cache._analysis_version.__wrapped__() != before


def test_a_table_that_was_not_recorded_is_empty_and_has_its_columns(run):
    run.process()
    with relations.open_database(find_run(run.write(), None)) as database:
        absent = set(schema.TABLES) - set(database.run.processes[0].files)
        assert {"keepers", "ooms", "collectives", "gpu_samples"} <= absent
        for name in absent:
            rows = database.table(f"FROM _raw_{name}")
            assert (len(rows), rows.column_names) == (0, ["process_id", *trace_files.layout_of(name).names])


def test_every_table_and_view_can_be_read_from_a_run_with_no_files():
    with relations.open_database(Run.empty()) as database:
        for name, definition in definitions().items():
            if definition.kind != "MACRO":
                assert database.table(f"FROM {name}").column_names


@pytest.mark.parametrize(
    ("view", "needed"),
    [
        ("processes", {"_processes", "_loader_workers", "_raw_host_samples"}),
        ("host_limits", {"_processes", "_raw_host_limits"}),
    ],
)
def test_a_query_computes_only_the_tables_that_it_reads(run, view, needed):
    run.process().alloc(100)
    with relations.open_database(find_run(run.write(), None)) as database:
        database.table(f"FROM {view}")
        assert {name for name in relations.of(database.run) if database.workspace.has(name)} == needed
