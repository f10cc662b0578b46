"""The page, its downloads and its commands give what the job itself measured, at the time that they name."""

import csv
import io
import itertools
import json
import re
import shlex
import zipfile

import pytest

from formats import files
from memtrace_analysis.text import units
from support import jobs, page_runs, scenario_jobs
from support.command import memtrace
from web import serving
from web.pages import report_of, rows_of


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "page.py", gpus=2, simulator=("--memory-gib", 8), check=False)


@pytest.fixture(scope="module")
def service(scenario, tmp_path_factory):
    with serving.serve(tmp_path_factory.mktemp("service"), scenario("views").path.parent) as running:
        running.ids = {run["path"].split("/")[-2]: run["id"] for run in running.get("/runs")["runs"]}
        yield running


@pytest.fixture(scope="module")
def three_ooms(scenario, tmp_path_factory):
    return report_of(scenario("three_ooms").path, tmp_path_factory.mktemp("report")).as_uri()


def cells(table):
    return table.locator("tr:has(td)").evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def follow(tab, finding):
    """Follow the Evidence link of the finding that has this text, and return the note above the live allocations."""
    before = tab.page.url
    tab.page.locator(".finding", has_text=finding).last.locator("[data-place]").dispatch_event("click")
    tab.page.wait_for_url(lambda url: url != before)
    return tab.settled().inner_text(".holders-note")


def test_what_if_answers_for_the_gpu_that_does_not_fit(service, scenario, new_tab):
    tab, trace = new_tab(), scenario("batch_8").path
    page = tab.open(service.link(f"/runs/{service.ids['batch_8']}"))

    def predict(batch, *flags):
        page.fill("#whatif [name=batch_size]", batch)
        page.click("#whatif .action")
        answer = tab.settled().locator("#whatif .answer")
        if flags:
            assert tab.download(answer) == memtrace("whatif", trace, *flags, "--format", "csv").stdout
        return answer

    (flag,) = re.findall(r"--[a-z-]+", re.sub(r"memtrace dry-run.*", "", predict("128").inner_text()))
    page.locator("#whatif label", has=page.get_by_text(flag, exact=True)).locator("input").fill("8")
    answer = predict("128", "--batch-size", 128, flag, 8)
    first, second = (cells(table)[-1] for table in answer.locator("table").all())
    assert (first[-1], second[-1], scenario("batch_128").truth("fits")) == ("yes", "no", False)
    at_8, at_92 = (scenario(name).truth("second_peak") for name in ("batch_8", "batch_92"))
    assert units.parse_size(second[2]) == pytest.approx(at_92 + (at_92 - at_8) * 36 / 84, rel=0.02)
    assert "on cuda:1" in answer.locator("figcaption").inner_text()
    with_128 = page.url

    answer = predict("largest", "--largest-batch", flag, 8)
    largest = re.findall(r"The largest batch that fits is (\d+)\.", answer.inner_text())
    assert len(set(largest)) == 1 and 92 <= int(largest[0]) < 104
    assert [scenario(name).truth("fits") for name in ("batch_92", "batch_104")] == [True, False]
    assert "on cuda:1" in answer.locator("figcaption").inner_text()

    page.goto(with_128)  # pasted into the same tab
    answer.locator("td:text-is('batch size 128')").first.wait_for()
    assert page.input_value("#whatif [name=batch_size]") == "128"
    page.set_viewport_size({"width": 390, "height": 800})
    assert answer.locator("td").last.bounding_box()["x"] < 350
    page.goto(with_128.partition("#")[0] + "#place=gpu-1")
    answer.locator("table").first.wait_for(state="detached")


def test_the_what_if_form_has_a_field_for_each_flag_that_a_prediction_can_ask_for(service):
    package = jobs.ROOT / "analysis" / "memtrace_analysis"
    sources = [path for path in package.glob("whatif/**/*.py") if path.stem != "dry_run_command"]
    asked = {flag for path in sources for flag in re.findall(r"--[a-z][a-z-]+", path.read_text())}
    page = service.api.get(f"{service.base}/runs/{service.ids['batch_8']}").text
    assert {"--gpu", "--shard"} <= asked and asked | {"--rank", "--limit"} <= set(re.findall("<code>(--.*?)<", page))


@pytest.mark.parametrize("served", [True, False])
def test_each_finding_links_to_its_own_oom(service, scenario, three_ooms, new_tab, served):
    """The fragmented OOM is neither the first nor the last."""
    tab, job = new_tab(), scenario("three_ooms")
    page = tab.open(service.link(f"/runs/{service.ids['three_ooms']}") if served else three_ooms)
    then = units.format_size(job.truth("fragmented"))
    assert "at the OOM that ended the process" in follow(tab, "Rank 0 ran out of memory on cuda:0 in step")
    assert f"GPU 0: {then} in tensors" in follow(tab, "Still live")
    assert follow(tab, "survived running out").startswith(f"{then} on cuda:0")
    assert tab.holders()[0]["Kept by"].endswith("_small[*]")

    leak = page.locator(".finding:has(.kind:text-is('leak'))").text_content()
    assert "has already run out of memory" in leak and "will be full" not in leak
    assert "has already run out of memory" in job.among("leak")[0].summary
    assert cells(page.locator("#waste"))[0][3].endswith("kept[*]")  # though `output` has the newest of its blocks
    assert re.search(r"iB in model\.\*", page.locator(".finding").first.inner_text())
    assert not re.search(r"(?<![.\[\w])\*", page.locator(".finding").first.inner_text())


def test_a_keeper_has_one_size_and_its_link_opens_the_scan_that_gave_it(service, scenario, new_tab):
    tab, job = new_tab(), scenario("views")
    page = tab.open(service.link(f"/runs/{service.ids['views']}"))
    size = units.format_size(job.truth("freed"))
    assert f"`kept` keeps {size} alive" in job.among("leak")[0].title
    assert "after 30 steps" in follow(tab, f"keeps {size} alive")
    assert [tab.holders()[0][name] for name in ("Size", "Kept by")] == [size, "views(): kept[*]"]
    assert page.locator(".flame [title^='kept[*]'] small").inner_text() == size

    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("() => new Promise(requestAnimationFrame)")
        labels = page.locator(".chart .step").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
        assert labels and all(b["left"] - a["right"] > 8 for a, b in itertools.pairwise(labels))


def test_commands_work_when_pasted_and_a_bundle_s_name_only_the_bundle(
    scenario, three_ooms, new_tab, tmp_path, monkeypatch
):
    trace, tab = scenario("three_ooms").path, new_tab()
    with zipfile.ZipFile(files.bundle(trace, tmp_path / "my bundle.zip")) as bundle:
        bundled, summary = bundle.extract("report.html", tmp_path), bundle.read("summary.md").decode()
    monkeypatch.chdir(tmp_path)
    expected = [row["requested_bytes"] for row in rows_of("query", "failure on rank 0", trace)]
    for address in (three_ooms, f"file://{bundled}"):
        command = tab.open(address).locator(".evidence > code").first.inner_text()
        assert [row["requested_bytes"] for row in rows_of(*shlex.split(command)[1:])] == expected != []
    assert command.endswith(" 'my bundle.zip'") and command in summary
    assert str(trace.parent) not in tab.page.content() + summary and str(tmp_path) not in tab.page.content() + summary


def test_a_comparison_of_one_script_has_two_titles_and_accounts_for_every_module(service, scenario, new_tab):
    tab, (narrow, wide) = new_tab(), map(scenario, ("narrow", "wide"))
    page = tab.open(service.link(f"/compare?a={service.ids['narrow']}&b={service.ids['wide']}"))
    first, second = page.locator(".side h1").all_inner_texts()
    assert first != second and first.startswith("page.py") and second.startswith("page.py")
    shown = cells(page.locator("#changes h3:has-text('by module') + div").first)
    changed = json.loads(memtrace("diff", narrow.path, wide.path, "--format", "json").stdout)["by_module"]
    assert len(changed) >= 12 and shown[-1][-1] == f"({len(changed) - len(shown) + 1} more)"
    total = sum(units.parse_size(row[0][1:]) * (-1 if row[0][0] == "-" else 1) for row in shown)
    assert total == pytest.approx(wide.truth("peak") - narrow.truth("peak"), rel=0.01)
    assert " ".join(shown[-1]) in " ".join(memtrace("diff", narrow.path, wide.path).stdout.split())
    assert f"({len(changed) - 2} more)" in memtrace("diff", narrow.path, wide.path, "--limit", 2).stdout
    assert tab.download(page.locator("#changes")) == memtrace("diff", narrow.path, wide.path, "--format", "csv").stdout


def test_an_interval_reads_as_in_sql_and_a_cut_result_has_one_note(service, scenario, new_tab):
    tab, statement = new_tab(), "SELECT span, span::VARCHAR AS text FROM unnest({}) AS spans(span)"
    spans = ["3 days 90 seconds", "2 months", "0 seconds", "-30 hours -1500 milliseconds", "1 day 1 microsecond"]
    statement = statement.format(f"{spans}::INTERVAL[]")
    tab.open(service.link(f"/runs/{service.ids['narrow']}"))
    answer = tab.ask(statement)
    assert [span == text for span, text in cells(answer)] == [True] * len(spans)
    printed = memtrace("sql", statement, scenario("narrow").path, "--format", "csv").stdout
    assert tab.download(answer) == printed and "3 days 00:01:30,3 days 00:01:30" in printed

    for rows, note in ((600, "first 500 of 600 rows"), (20_000, "first 500 rows. The CSV has 10,000")):
        answer = tab.ask(f"SELECT * FROM range({rows})")
        (said,) = (text for text in answer.locator("p").all_inner_texts() if "first" in text)
        downloaded = list(csv.DictReader(io.StringIO(tab.download(answer))))
        assert note in said and (len(cells(answer)), len(downloaded)) == (500, min(rows, 10_000))


def test_the_timeline_lasts_to_the_end_of_the_job_and_a_rank_that_exited_holds_nothing(record, new_tab, tmp_path):
    job = scenario_jobs.forking(record)(jobs.JOBS / "web_late_plateau.py", gpus=2, ranks=2, simulator=())
    origin = min(row["started_ns"] for row in rows_of("sql", "FROM processes", job.trace))
    ended = {said["rank"]: (said["ended_ns"] - origin) / 1e9 for said in job.truth}
    tab = new_tab()
    page = tab.open(report_of(job.trace, tmp_path).as_uri() + "#place=gpu-0&scope=tensors")
    start, end = tab.time_range()
    assert ended[0] < end and tab.hovered(ended[0] - 0.1)["total"] == "700 MiB"
    links = page.locator("#gpu-breakdown .time").all_inner_texts()
    assert links and all(start <= float(text.split()[1]) <= end for text in links)
    page.select_option(".place", "gpu-1")
    page.click("text=whole GPU")
    assert tab.settled() and "CUDA context" in tab.hovered(ended[1] - 0.1) and tab.hovered(ended[0]) == {"total": "0 B"}


def test_an_oom_of_unknown_size_is_given_none(new_tab, tmp_path):
    trace = page_runs.unknown_request(tmp_path / "run")
    page = new_tab().open(report_of(trace, tmp_path).as_uri())
    assert page.locator(".chart .note.oom").text_content() == "OOM: rank 0"
    said = page.inner_text("#findings") + page.inner_text("#failure") + memtrace("diagnose", trace).stdout
    assert "cuBLAS" in said and not re.search(r"(for|allocate|Requested)\s+unknown", said)
