import csv
import io
import json
import re

import pytest

import memtrace_analysis
from memtrace_analysis.questions import CATALOG
from memtrace_analysis.text.units import format_size
from support.command import memtrace
from support.jobs import MIB
from support.synthetic import Run


def test_json_has_the_question_its_sql_the_rows_and_notes(training):
    asked = memtrace(
        "query", "top three allocations over 1 MiB on gpu0 for ranks 0-1", training.trace, "--format", "json"
    )
    flags = ["--device", "cuda:0", "--rank", "0-1", "--limit", "3", "--min-bytes", "1MiB"]
    named = memtrace("query", "top_allocations", training.trace, *flags, "--format", "json")
    answer = json.loads(asked.stdout)
    filters = {"devices": ["cuda:0"], "ranks": [0, 1], "min_bytes": MIB, "limit": 3}
    assert answer["question"] == {"name": "top_allocations", "filters": filters}
    assert [row["bytes"] for row in answer["rows"]][:2] == [300 * MIB, 40 * MIB]
    assert "SELECT" in answer["sql"]
    assert any("Outside tensors" in note for note in answer["notes"])
    assert json.loads(named.stdout) == answer


def test_the_table_starts_with_the_reading_and_fits_80_columns(training):
    answer = memtrace("query", "top allocations on cuda:0", training.trace, env={"COLUMNS": "80"}).stdout
    lines = [line for line in answer.splitlines() if "from a simulated GPU" not in line]  # the terminal wraps a note
    assert lines[0] == "Read as: top allocations on cuda:0, live at the peak"
    assert max(map(len, lines)) <= 80
    assert any("300 MiB" in line and ".py:" in line for line in lines)


def test_a_narrow_table_keeps_the_end_of_a_module_and_of_a_line(tmp_path):
    process = (run := Run(tmp_path / "run")).process(rank=0)
    process.alloc(MIB, process.site(file="a" * 40 + ".py", line=73, module="model." * 10 + "proj"))
    table = memtrace("query", "top allocations", run.write(), env={"COLUMNS": "70"}).stdout
    assert "model.proj" in table and "a.py:73" in table and max(map(len, table.splitlines())) <= 70


def test_csv_keeps_everything_but_rows_off_stdout(training):
    finished = memtrace("query", "peak on gpu 1", training.trace, "--format", "csv", "--explain")
    assert [row["rank"] for row in csv.DictReader(io.StringIO(finished.stdout))] == ["1"]
    assert finished.stderr.startswith("Read as: peak memory on cuda:1")
    assert "SELECT" in finished.stderr


@pytest.mark.parametrize("question", ["top allocations on gpu 1", "the 3 biggest tensors on gpu 1"])
def test_every_format_has_the_same_rows(training, trace, question):
    def printed(name):
        return memtrace("query", question, training.trace, "--format", name).stdout

    rows = trace.query(question).rows.to_pylist()
    assert json.loads(printed("json"))["rows"] == rows
    assert [int(row["bytes"]) for row in csv.DictReader(io.StringIO(printed("csv")))] == [row["bytes"] for row in rows]
    sizes = [format_size(row["bytes"]) for row in rows]
    assert re.findall(r"^\| ([\d.]+ \w*B) \|", printed("markdown"), re.MULTILINE) == sizes
    assert re.findall(r"^ *([\d.]+ \w*B)  ", printed("table"), re.MULTILINE) == sizes


def test_the_default_grouping_is_pattern_unless_a_size_is_given(trace):
    assert trace.query("top_allocations").rows == trace.query("top_allocations", group_by="pattern").rows
    large = trace.query("top_allocations", min_bytes=MIB)
    assert large.rows == trace.query("top_allocations", min_bytes=MIB, group_by="site").rows


def test_a_question_out_of_scope_exits_with_2_and_no_table(training):
    finished = memtrace("query", "why did the loss turn into NaN", training.trace)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert 'memtrace query "top allocations"' in finished.stderr


def test_the_list_needs_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed = memtrace("query", "--list").stdout
    assert [line.partition(":")[0] for line in listed.splitlines() if not line.startswith(" ")] == list(CATALOG)


def test_text_from_a_trace_stays_text(tmp_path):
    run = Run(tmp_path / "run")
    process = run.process(rank=0)
    process.alloc(MIB, process.site(op="[bold]x|y", module="\x1b[2J<b>"))
    path = run.write()
    table = memtrace("query", "top allocations", path).stdout
    assert "[bold]x|y" in table
    assert "\x1b" not in table
    markdown = memtrace("query", "top allocations", path, "--format", "markdown").stdout
    assert "x|y" not in markdown
    assert "<b>" not in markdown


def test_peaks_of_ranks_on_one_gpu_at_different_times_are_not_added(tmp_path):
    run = Run(tmp_path / "run")
    first, second = (run.process(rank=rank, world_size=2) for rank in range(2))
    first.free(first.alloc(70 * MIB, first.site(line=1)))
    first.alloc(40 * MIB, first.site(line=2))
    second.alloc(50 * MIB, second.site(line=3))
    with memtrace_analysis.open(run.write()) as trace:
        assert trace.query("top allocations on cuda:0").rows["line"].to_pylist() == [3, 2]


def test_ranks_that_behave_alike_are_grouped_and_the_odd_one_is_not(tmp_path):
    run = Run(tmp_path / "run")
    for rank in range(48):
        process = run.process(rank=rank, world_size=48, gpus=[f"GPU-{rank}"])  # each calls its own cuda:0
        process.alloc(500 * MIB + 512 * rank, process.site(line=1))
        if rank == 17:
            process.alloc(900 * MIB, process.site(line=2))
    with memtrace_analysis.open(run.write()) as trace:
        top = trace.query("top allocations on cuda:0")
        assert len(set(top.rows["gpu_uuid"].to_pylist())) == 48
        assert [re.search(r"rank (\d+)", section.title)[1] for section in top.sections] == ["17", "47"]
        assert "46 more GPUs, of ranks 0-16, 18-46" in top.sections[1].lines[-1]
        assert [row[0] for row in trace.query("peak per rank").sections[0].rows] == ["0-16, 18-47", "17"]
        assert trace.query("is memory balanced across ranks").rows["a"][0].as_py() == "rank 17"
        for question in ("breakdown", "timeline"):
            assert len(trace.query(question).sections) == 2
