"""The page as a file, in a browser."""

import json
import re
import zipfile

import pytest

from formats import files
from memtrace_analysis.text import units
from support import jobs, page_runs, public
from support.command import memtrace
from web.pages import PHONE, report_of

SCRIPT = jobs.JOBS / "questions_training.py"


def embedded(path):
    return json.loads(re.search(r'id="data" data-live>(.*?)</script>', path.read_text())[1])


@pytest.fixture(scope="module")
def report(training, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    printed = jobs.memtrace("report", training.trace, cwd=directory, env={"TORCH_MEMTRACE_CACHE": directory})
    assert (printed.returncode, printed.stdout) == (0, ""), printed.stderr
    assert "not redacted" in printed.stderr
    return directory / "memtrace-report.html"


def test_the_file_shows_findings_first_then_the_wrong_gpu_and_the_peak_and_asks_for_nothing(report, new_tab, truth):
    tab = new_tab()
    page = tab.open(report.as_uri())
    assert page.locator("main section").first.get_attribute("id") == "findings"
    stray = page.locator(".finding", has=page.locator(".kind", has_text="stray_context"))
    assert "Rank 1" in stray.locator(".headline").inner_text()
    assert stray.locator("dd.fix").inner_text() and stray.locator(".sql pre").text_content()
    assert page.locator(".cell.stray").get_attribute("title").startswith("rank 1 on GPU 0")
    assert "on the wrong GPU (rank 1)" in page.locator("#gpu-breakdown .entry").first.inner_text()

    page.click("#gpu-breakdown >> text=GPU 1")
    tab.settled()
    assert tab.top() == units.format_size(max(truth[1]["step_peaks"]))
    assert {"parameter", "gradient", "optimizer state"} <= set(tab.series())
    assert page.locator(".chart .collective").count()
    assert page.locator(".chart .step", has_text="step").count()
    page.click("text=by rank")
    tab.settled()
    assert "rank 1" in tab.series() and "parameter" not in tab.series()
    assert tab.requests == [report.as_uri()]


def test_live_allocations_can_be_sorted_opened_and_seen_as_a_flame_graph(report, new_tab):
    tab = new_tab()
    page = tab.open(report.as_uri() + "#place=gpu-1")
    spike = f"{SCRIPT.name}:{jobs.line_of(SCRIPT, '# the spike')}"
    assert [tab.holders()[0][name] for name in ("Size", "Line")] == ["300 MiB", spike]
    assert page.locator(".flame button", has_text=spike).locator("small").inner_text() == "300 MiB"

    page.locator(".holders tbody tr").first.click()
    outer, inner = page.locator(".stack .user").all_inner_texts()
    assert outer.endswith("in <module>") and inner.endswith(f"{spike} in main")
    page.click(".holders th >> text=Size")
    sizes = [units.parse_size(row["Size"]) for row in tab.holders()]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]

    page.click("[value=module]")
    encoder = page.locator(".flame button", has_text="encoder")
    encoder.click()
    assert encoder.bounding_box()["width"] == pytest.approx(page.locator(".flame").bounding_box()["width"], abs=1)


def test_the_page_fits_a_phone_and_follows_its_dark_theme(report, new_tab):
    tab = new_tab(color_scheme="dark", **PHONE)
    page = tab.open(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    def brightness():
        return sum(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))))

    assert brightness() < 150
    page.click("#theme")
    assert brightness() > 600


def test_an_oom_has_its_segment_map_and_its_mark(new_tab, tmp_path):
    tab = new_tab()
    page = tab.open(report_of(page_runs.fragmented(tmp_path / "run", segments=60), tmp_path).as_uri())
    assert page.locator(".segments > span").count() == 60
    assert page.locator(".sizes b").all_inner_texts() == ["900 MiB", "264 MiB", "200 MiB"]
    request, segment = (page.locator(name).first.bounding_box()["width"] for name in (".request", ".segments > span"))
    assert request / segment == pytest.approx(900 / 384, rel=0.02)
    assert "asked for 900 MiB" in page.locator(".chart .note", has_text="OOM").text_content()


@pytest.mark.parametrize("hosts", [6, pytest.param(64, marks=pytest.mark.soak)])
def test_a_run_of_many_ranks_fits_in_10_mb_and_marks_those_on_the_wrong_gpu(new_tab, tmp_path, hosts):
    path = report_of(page_runs.large_job(tmp_path / "run", ranks=8 * hosts, stray_hosts=(1, 3), steps=1), tmp_path)
    assert path.stat().st_size < 10_000_000
    tab = new_tab(**PHONE)
    page = tab.open(path.as_uri())
    assert page.locator(".squares table").count() == hosts
    assert page.locator(".has-stray caption").all_inner_texts() == ["node01", "node03"]
    assert page.locator(".squares .stray").count() == 14
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.locator(".squares .cell").last.click()
    tab.settled()
    assert f"GPU 7 on node{hosts - 1:02}: 3 GiB in tensors" in page.inner_text(".holders-note")
    assert tab.top() == "3 GiB"


def test_a_report_that_must_shrink_keeps_its_peak_and_its_chart(needles, new_tab, tmp_path):
    trace, peak = needles
    whole = report_of(trace, tmp_path)
    size, points = whole.stat().st_size, len(embedded(whole)["timelines"]["gpu-0"]["x"])
    smaller = report_of(trace, tmp_path, size - 1)
    assert smaller.stat().st_size < size and len(embedded(smaller)["timelines"]["gpu-0"]["x"]) < points
    tab = new_tab()
    tab.open(smaller.as_uri() + "#scope=tensors")
    assert tab.top() == units.format_size(peak)

    least = report_of(trace, tmp_path, 200_000)
    assert least.stat().st_size <= 200_000
    tab = new_tab()
    tab.open(least.as_uri() + "#scope=tensors")
    assert tab.top() == units.format_size(peak)
    assert tab.holders()[0]["Size"] == "900 MiB"


def test_the_report_in_a_bundle_works_and_names_no_directory_or_host(training, new_tab, tmp_path):
    with zipfile.ZipFile(files.bundle(training.trace, tmp_path / "bundle.zip")) as bundle:
        bundle.extract("report.html", tmp_path)
    path, tab = tmp_path / "report.html", new_tab()
    page = tab.open(path.as_uri() + "#place=gpu-1")
    page.locator(".holders tbody tr").first.click()
    assert (
        page.locator(".stack .user").last.inner_text() == f"{SCRIPT.name}:{jobs.line_of(SCRIPT, '# the spike')} in main"
    )
    (gpu,) = files.ask(training.trace, "SELECT gpu_uuid FROM gpus LIMIT 1")
    assert [secret for secret in (str(jobs.ROOT), str(tmp_path), gpu["gpu_uuid"]) if secret in path.read_text()] == []
    assert len(tab.requests) == 1


def test_a_snapshot_from_a_real_gpu_has_a_page(new_tab, tmp_path):
    source = public.trace("train_context_1024.pickle")
    tab = new_tab()
    page = tab.open(report_of(source, tmp_path).as_uri())
    assert units.format_size(max(files.peaks(source).values())) in page.inner_text(".holders-note")
    assert tab.holders()


def test_an_existing_file_is_not_replaced_unasked(report, training):
    before = report.stat().st_mtime_ns
    printed = memtrace("report", training.trace, "-o", report)
    assert printed.returncode == 2 and "--force" in printed.stderr
    assert report.stat().st_mtime_ns == before


def test_a_finger_gets_a_tooltip_and_zooms_by_dragging_sideways(needles, new_tab, tmp_path):
    tab = new_tab(**PHONE)
    page = tab.open(report_of(needles[0], tmp_path).as_uri())
    start, end = tab.time_range()
    (left, y), (right, _) = (tab.point_at(start + share * (end - start)) for share in (0.25, 0.75))
    page.touchscreen.tap(left, y)
    assert "total" in page.inner_text(".tooltip") and page.is_visible(".tooltip")
    session = tab.context.new_cdp_session(page)
    for kind, xs in (("Start", [left]), ("Move", [(left + right) / 2]), ("Move", [right]), ("End", [])):
        session.send(
            "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y} for x in xs]}
        )
    page.wait_for_url(re.compile(r"zoom=\d"))
    first, last = tab.settled() and tab.time_range()
    assert last - first == pytest.approx((end - start) / 2, rel=0.05)
