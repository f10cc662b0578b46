"""The box for questions, and the what-if."""

import csv
import io
import json
import shutil

import duckdb
import pytest

import memtrace_analysis
from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.text import formats, units
from memtrace_analysis.text.sections import of_rows
from memtrace_analysis.web.service import language
from support import frameworks
from support.command import memtrace
from web import serving

SQL = [
    "select * from peaks", "SELECT rank FROM peaks WHERE", "SELEC rank FROM peaks", "select rank form peaks limit 3",
    "select rank from peeks", "from steps", "with p as (from peaks) from p", "select 'infinity'::date", "select 1 + 1",
    "SHOW TABLES", "describe allocations;", "drop view peaks", "export database 'here'", "-- all\nfrom peaks",
]  # fmt: skip
ENGLISH = [
    "select the top allocations on gpu 0", "select allocations from steps 3 to 5", "export the peak per rank",
    "show allocations", "from train.py:41", "with what op", "describe the leak", "what is for lunch",
    "select a good restaurant for us", "top allocations in layers.*.mlp", "summarize memory", "export a poem to me",
]  # fmt: skip


@pytest.fixture(scope="module")
def trace(plateaus):
    with memtrace_analysis.open(plateaus) as opened:
        yield opened


@pytest.mark.parametrize("text", SQL + ENGLISH)
def test_sql_is_told_from_english_though_it_is_mistyped(text, trace):
    assert language.is_sql(text, trace._database) == (text in SQL)


def test_every_type_of_value_can_be_shown(plateaus):
    with memtrace_analysis.open(plateaus) as trace:
        rows = trace.sql("SELECT * EXCLUDE (medium_enum, large_enum) FROM test_all_types()").rows
        assert str(trace.sql("SELECT DATE '2026-01-02' AS day").rows["day"].type).startswith("date")
    assert len(of_rows(rows).rows) == len(json.loads(formats.to_json(rows))) == 3 and formats.to_csv(rows)
    for name in ("date", "timestamp_array", "bit", "uhugeint", "time_tz"):
        expected = duckdb.sql(f'SELECT "{name}"::VARCHAR FROM test_all_types()').fetchall()
        assert rows[name].to_pylist() == [text for (text,) in expected]


def test_the_box_says_how_it_read_the_text_lets_that_be_changed_and_has_its_reference(service, plateaus, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('plateaus.py')}"))

    # This trace has a history but no segments.
    assert "cannot be replayed" in memtrace("whatif", plateaus, "--gpu-memory", "1GiB").stderr
    assert page.is_hidden("#whatif") and page.is_hidden("nav >> text=What if")

    def read_as():
        return page.inner_text("#ask .language [aria-pressed=true]")

    assert tab.ask("select 'infinity'::date").locator("td").inner_text() == "infinity" and read_as() == "SQL"
    assert tab.ask("SHOW TABLES").locator("td").all_inner_texts() == public_views()
    assert "syntax error" in tab.ask("SELEC rank FROM peaks").inner_text() and read_as() == "SQL"
    assert "500 MiB" in tab.ask("select the peak per rank").inner_text() and read_as() == "English"
    page.click("#ask .language [value=sql]")
    assert "syntax error" in tab.settled().inner_text("#ask .answer") and read_as() == "SQL"

    page.click("text=What can be asked")
    page.click("#ask .references [data-ask='memory over time']")
    assert tab.settled().locator("#ask .reading").is_visible()
    page.click("text=Views and columns")
    page.click("#ask .references summary:has(code:text-is('peaks'))")
    assert page.is_visible("#ask .references details[open] details[open] code:text-is('peak_allocated_bytes')")


@pytest.fixture(scope="module")
def llama(record, tmp_path_factory):
    """A trace, and a service of it."""
    directory = tmp_path_factory.mktemp("llama")
    trace = shutil.copytree(frameworks.path_in(frameworks.recorded(record), "llama"), directory / "runs")
    with serving.serve(directory, trace) as service:
        yield trace, service


def test_what_if_draws_the_predicted_step_over_the_recorded_one(llama, new_tab):
    trace, service = llama
    changes = {"batch_size": "8", "gpu_memory": "24GiB", "checkpoint": "auto", "allocator": "expandable_segments:True"}
    flags = [part for name, value in changes.items() for part in (f"--{name.replace('_', '-')}", value)]
    rows = json.loads(memtrace("whatif", trace, *flags, "--optimizer", "8bit", "--format", "json").stdout)["rows"]
    tab = new_tab()
    page = tab.open(service.url)
    for name, value in changes.items():
        page.fill(f"#whatif [name={name}]", value)
    page.select_option("#whatif [name=optimizer]", "8bit")
    page.click("#whatif .action")
    tab.settled()
    highest = {name: max(curve["y"]) for name, curve in tab.series("#whatif .chart").items()}
    assert highest["predicted tensors"] == rows[-1]["peak_allocated_bytes"]
    assert highest["recorded tensors"] == pytest.approx(rows[0]["peak_allocated_bytes"], rel=0.01)
    page.hover("#whatif .chart")
    assert "predicted tensors" in page.inner_text("#whatif .tooltip") and page.is_visible("#whatif .tooltip")
    assert page.locator("#whatif .note", has_text="capacity 24 GiB").count()
    assert units.format_size(rows[-1]["peak_reserved_bytes"]) in page.inner_text("#whatif tr:last-child")

    page.fill("#whatif [name=batch_size]", "many")
    page.click("#whatif .action")
    assert "must be a number" in tab.settled().inner_text("#whatif .problem") and page.is_hidden("#whatif .chart")


def test_the_page_its_download_and_the_command_have_the_same_rows(llama, new_tab):
    """Llama repeats its layers, so a difference in the default grouping would show."""
    trace, service = llama
    tab = new_tab()
    page = tab.open(service.url)
    table = tab.ask("top allocations").locator("table").first
    shown = [row.locator("td").all_inner_texts() for row in table.locator("tr:has(td)").all()]
    downloaded = tab.download(page.locator("#ask"))
    assert downloaded == memtrace("query", "top allocations", trace, "--format", "csv").stdout
    sizes = [units.format_size(int(row["bytes"])) for row in csv.DictReader(io.StringIO(downloaded))]
    assert len(sizes) > 5 and [cells[0] for cells in shown[: len(sizes)]] == sizes
    in_markdown = memtrace("query", "top allocations", trace, "--format", "markdown").stdout
    first_table = next(block for block in in_markdown.split("\n\n") if block.startswith("|"))
    printed = [line.strip("| ").split(" | ") for line in first_table.splitlines()[2:]]
    assert [cells[0] for cells in shown] == [cells[0] for cells in printed]
