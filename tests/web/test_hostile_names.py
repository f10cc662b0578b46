"""A file, module, region or host that is named like markup or a formula stays text."""

import csv
import io

import memtrace_analysis
from memtrace_analysis.web.report import render_report
from support.command import memtrace
from support.page_runs import FORMULA, MARKUP

NAMES = "SELECT module, region, file, op FROM sites JOIN processes USING (process_id) ORDER BY processes.rank"


def assert_inert(page):
    """The page's policy would stop a script anyway, so look for the elements too."""
    assert page.locator("img, main script").count() == 0
    assert page.evaluate("window.hacked") is None


def assert_no_formula(text):
    rows = list(csv.reader(io.StringIO(text)))
    assert rows[1:] == [[MARKUP] * 4, [f"'{FORMULA}"] * 4]


def test_in_the_report(hostile, new_tab, tmp_path):
    with memtrace_analysis.open(hostile) as trace:
        (tmp_path / "report.html").write_text(render_report(trace._database))
    tab = new_tab(bypass_csp=True)
    page = tab.open((tmp_path / "report.html").as_uri() + "#place=gpu-0&libraries=1")
    assert [tab.holders()[0][name] for name in ("Op", "Module", "Region")] == [MARKUP] * 3
    page.locator(".holders tbody tr").first.click()
    assert MARKUP in page.inner_text(".stack") and MARKUP in page.inner_text(".flame")
    assert FORMULA in page.inner_text("#findings") and MARKUP in page.inner_text("h1")
    page.locator(".chart").scroll_into_view_if_needed()
    mark = page.locator(".chart .collective").first.bounding_box()
    page.mouse.move(mark["x"] + mark["width"] / 2, mark["y"] - 50)
    assert "<script>window.hacked" in page.inner_text(".tooltip")
    assert_inert(page)
    assert len(tab.requests) == 1


def test_in_the_served_pages_and_the_csv_that_they_offer(service, new_tab):
    tab, run = new_tab(bypass_csp=True), service.run("hacked")
    page = tab.open(service.link(f"/runs/{run}", f"ask={NAMES}"))
    assert page.locator("#ask td").all_inner_texts() == [MARKUP] * 4 + [FORMULA] * 4
    with page.expect_download() as download:
        page.click("text=Download as CSV")
    assert_no_formula(download.value.path().read_text())
    assert MARKUP in tab.ask("top allocations by module").inner_text()
    assert_inert(page)

    assert_inert(tab.open(f"{service.base}/compare?a={run}&b={run}"))
    page.goto(f"{service.base}/runs")
    assert MARKUP in page.inner_text("#runs")
    assert_inert(page)


def test_in_the_terminal_and_its_csv(hostile):
    table = memtrace("sql", NAMES.replace("module, region, file, op", "module"), hostile).stdout
    assert MARKUP in table and FORMULA in table
    assert_no_formula(memtrace("sql", NAMES, hostile, "--format", "csv").stdout)
