"""The service, driven in a browser."""

from memtrace_analysis.text import units
from support import jobs
from web import serving

SCRIPT = jobs.JOBS / "questions_training.py"
DROP = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(content, (character) => character.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def ask(tab, text):
    tab.page.fill("#ask textarea", text)
    tab.page.press("#ask textarea", "Enter")
    return tab.settled().locator("#ask .answer")


def test_the_box_takes_english_and_sql_and_suggests_what_it_would_understand(service, new_tab, truth):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run(SCRIPT.name)}"))
    assert service.token not in page.url
    largest = ask(tab, "what are the biggest tensors on gpu 1?").locator("tr").nth(1).inner_text()
    assert "300 MiB" in largest and f":{jobs.line_of(SCRIPT, '# the spike')}" in largest

    answer = ask(tab, "select peak_allocated_bytes from peaks where rank = 1 and device = 'cuda:1'")
    assert answer.locator("td").inner_text() == units.format_size(max(truth[1]["step_peaks"]))

    ask(tab, "what is for lunch").locator("[data-ask]").first.click()
    assert tab.settled().locator("#ask .reading").is_visible()
    assert [address for address in tab.requests if not address.startswith(service.base)] == []


def test_zoom_fetches_detail_a_click_lists_holders_and_a_link_restores_both(service, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('needles.py')}", "scope=tensors&stack=rank"))
    coarse = tab.series()
    x = max(zip(coarse["rank 1"]["y"], coarse["rank 1"]["x"], strict=True))[1]  # the needle that is not the peak

    def points_near(series):
        return sum(abs(each - x) < 0.04 for each in series["total"]["x"])

    tab.zoom(x - 0.15, x + 0.15)
    tab.zoom(x - 0.05, x + 0.05)
    assert points_near(tab.series()) > 5 * points_near(coarse)

    page.mouse.move(*tab.point_at(x))
    page.wait_for_selector(".hoverlayer .legend")
    page.mouse.click(*tab.point_at(x))
    page.wait_for_selector("[data-choice=at] [value=instant][aria-pressed=true]")
    ask(tab, "peak per rank")
    holders = tab.holders()
    assert [holders[0][name] for name in ("Size", "Line", "Rank")] == ["700 MiB", "train.py:99", "1"]

    other = new_tab()
    other.open(service.link(*page.url.removeprefix(service.base).split("#")))
    assert (other.time_range(), other.series(), other.holders()) == (tab.time_range(), tab.series(), holders)
    assert other.page.inner_text("#ask .answer") == page.inner_text("#ask .answer")


def test_a_dropped_snapshot_opens_and_can_be_set_beside_another_run(service, new_tab, snapshot_job):
    tab = new_tab()
    page = tab.page
    page.goto(service.url)
    page.evaluate(DROP, ["whole.pickle", (snapshot_job.directory / "whole.pickle").read_bytes().decode("latin-1")])
    page.wait_for_url(f"{service.base}/runs/*")
    peak = units.format_size(snapshot_job.truth[0]["whole"]["peak"])
    assert f"peak {peak}" in tab.settled().inner_text("#heading")

    with page.expect_event("load"):
        page.click("text=All runs")
    page.check("[aria-label='Compare whole.pickle']")
    page.check(f"#pick-{service.run(SCRIPT.name)}")
    page.click("#compare")
    page.wait_for_url(f"{service.base}/compare?*")
    assert [SCRIPT.name in title for title in tab.settled().locator(".side h1").all_inner_texts()] == [True, False]
    left, right = page.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.layout.yaxis.range[1])")
    assert left == right
    assert page.locator("#changes table").count()

    # A page has its controls before the script that listens to them.
    with page.expect_event("load"):
        page.click("text=All runs")
    with page.expect_event("load"):
        page.click("[data-remove]")
    assert not page.locator("[data-remove]").count()
    page.set_input_files("#file", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"no trace"})
    page.wait_for_selector("#toast:has-text('notes.txt is')")
    assert "400" in tab.errors.pop()


def test_a_job_appears_grows_and_finishes_without_a_reload(new_tab, tmp_path):
    tab = new_tab()
    page, job = tab.page, None
    with serving.serve(tmp_path) as service:
        try:
            page.goto(service.url)
            assert "There is no run" in page.inner_text("#runs")
            job = jobs.start(tmp_path, jobs.JOBS / "web_live.py")
            page.click("#runs a", timeout=400_000)  # the probe may have to be built
            page.wait_for_selector(".state.running")
            page.wait_for_selector(".holders td:text-is('8 MiB')")
            page.evaluate("window.notReloaded = true")
            (tmp_path / "grow").touch()
            page.wait_for_selector(".holders td:text-is('64 MiB')")
            page.wait_for_selector(".chart .annotation-text:has-text('72 MiB')")
            (tmp_path / "finish").touch()
            page.wait_for_selector(".state.finished")
            assert tab.settled().evaluate("window.notReloaded")
        finally:
            page.close()
            if job:
                jobs.end(job)
