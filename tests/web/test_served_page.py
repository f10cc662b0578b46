"""The service, driven in a browser."""

import os
import re
import signal

import pytest

from formats import files
from memtrace_analysis.text import units
from support import jobs
from web import serving

SCRIPT = jobs.JOBS / "questions_training.py"
DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, content] of files) {
        dataTransfer.items.add(new File([Uint8Array.from(content, (character) => character.charCodeAt(0))], name));
    }
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def drop(page, contents):
    page.evaluate(DROP, [[name, content.decode("latin-1")] for name, content in contents.items()])


def test_the_box_takes_english_and_sql_and_suggests_what_it_would_understand(service, new_tab, truth):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run(SCRIPT.name)}"))
    assert service.token not in page.url
    largest = tab.ask("what are the biggest tensors on gpu 1?").locator("tr").nth(1).inner_text()
    assert "300 MiB" in largest and f":{jobs.line_of(SCRIPT, '# the spike')}" in largest

    answer = tab.ask("select peak_allocated_bytes from peaks where rank = 1 and device = 'cuda:1'")
    assert answer.locator("td").inner_text() == units.format_size(max(truth[1]["step_peaks"]))

    tab.ask("what is for lunch").locator("[data-ask]").first.click()
    assert tab.settled().locator("#ask .reading").is_visible()
    assert [address for address in tab.requests if not address.startswith(service.base)] == []


def test_zoom_fetches_detail_a_click_lists_allocations_and_a_link_restores_both(service, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('needles.py')}", "scope=tensors&stack=rank"))
    coarse = tab.series()
    names = list(coarse)  # the total is last, and the other layers go from the top of the stack to its bottom
    below = names[names.index("rank 1") + 1]
    own = [
        top - (0 if below == "total" else base)
        for top, base in zip(coarse["rank 1"]["y"], coarse[below]["y"], strict=True)
    ]
    x = max(zip(own, coarse["rank 1"]["x"], strict=True))[1]  # the needle that is not the peak

    def points_near(series):
        return sum(abs(each - x) < 0.04 for each in series["total"]["x"])

    tab.zoom(x - 0.15, x + 0.15)
    tab.zoom(x - 0.05, x + 0.05)
    assert points_near(tab.series()) > 5 * points_near(coarse)

    page.mouse.click(*tab.point_at(x))
    page.wait_for_selector("[data-choice=at] [value=instant][aria-pressed=true]")
    tab.ask("peak per rank")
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
    drop(page, {"whole.pickle": (snapshot_job.directory / "whole.pickle").read_bytes()})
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
    axis = "chart => [...chart.querySelectorAll('.y-axis')].map(label => label.outerHTML)"
    left, right = (chart.evaluate(axis) for chart in page.locator(".chart").all())
    assert left == right != []
    assert page.locator("#changes table").count()

    # A page has its controls before the script that listens to them.
    with page.expect_event("load"):
        page.click("text=All runs")
    with page.expect_event("load"):
        page.click("[data-remove]")
    assert not page.locator("[data-remove]").count()
    page.set_input_files("#file", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"no trace"})
    page.wait_for_selector("#toast:has-text('notes.txt is')")
    assert page.input_value("#file") == ""  # a browser tells of a choice only if it differs from this


def test_of_several_files_each_is_added_or_refused_by_name_and_ranks_make_one_run(service, new_tab, tmp_path):
    def snapshot(mebibytes):
        return files.write_snapshot(tmp_path / "each", [files.segment(mebibytes << 20)]).read_bytes()

    def uploads():
        return {run["title"]: run for run in service.get("/runs")["runs"] if run["uploaded"]}

    tab = new_tab(color_scheme="light")
    page = tab.page
    page.goto(service.link("/runs"))
    page.click("#theme")
    try:
        drop(page, {"before.pickle": snapshot(2), "after.pickle": snapshot(4)})
        page.wait_for_selector("#runs a:text-is('after.pickle')")
        page.wait_for_load_state()
        drop(
            page,
            {
                "notes.txt": b"no trace",
                "rank0.pickle": snapshot(6),
                "rank1.pickle": snapshot(8),
                "rank2.pickle": snapshot(2)[:-9],
            },
        )
        page.wait_for_selector("#toast a")
        assert "notes.txt is" in page.inner_text("#toast") and "rank2.pickle " in page.inner_text("#toast")
        assert {title: run["ranks"] for title, run in uploads().items()} == {
            "before.pickle": [0],
            "after.pickle": [0],
            "rank0.pickle+1": [0, 1],
        }
        with page.expect_event("load"):
            page.click("#toast a")
        assert "2 ranks" in tab.settled().inner_text("#heading") and "peak 8 MiB" in page.inner_text("#heading")
        assert page.get_attribute("html", "data-theme") == "dark"
    finally:
        for run in uploads().values():
            service.api.delete(f"/runs/{run['id']}")


def test_a_job_appears_grows_and_is_killed_without_a_reload_and_a_copied_address_keeps_its_view(new_tab, tmp_path):
    tab = new_tab()
    page, job = tab.page, None
    with serving.serve(tmp_path) as service:
        try:
            page.clock.install()
            page.goto(service.url)
            assert "There is no run" in page.inner_text("#runs")
            job = jobs.start(tmp_path, jobs.JOBS / "web_live.py", gpus=1, simulator=(), fresh=False)
            page.click("#runs a", timeout=400_000)  # the probe may have to be built
            page.wait_for_selector(".state.running")
            page.wait_for_selector(".holders td:text-is('8 MiB')")
            page.evaluate("window.notReloaded = true")
            assert "8 MiB" in tab.ask("peak").inner_text()
            page.click(".holders th >> text=Size")

            # While the job does nothing, nothing is computed. Its samples are shown twice a minute.
            def fetched_between_polls():
                with page.expect_response("**/version"):
                    page.clock.fast_forward(2000)
                before = len(tab.requests)
                with page.expect_response("**/version"):
                    pass
                return [address for address in tab.requests[before:] if not address.endswith("/version")]

            assert any(not fetched_between_polls() for _ in range(4))
            assert re.match(r"Updated at \d\d:\d\d:\d\d", page.inner_text("#updated"))
            (tmp_path / "grow").touch()
            page.wait_for_selector(".holders td:text-is('64 MiB')")
            assert [row["Size"] for row in tab.holders()] == ["8 MiB", "64 MiB"]
            page.click("#ask .stale button")
            assert "72 MiB" in tab.settled().inner_text("#ask .answer")
            page.wait_for_selector(".chart .note:has-text('72 MiB')")
            start, end = tab.time_range()
            page.mouse.click(*tab.point_at(start + 0.98 * (end - start)))
            page.wait_for_selector("[data-choice=at] [value=instant][aria-pressed=true]")
            address, note = page.url, tab.settled().inner_text(".holders-note")

            # One refresh takes an hour on the page's clock, and the job is killed after it has been answered.
            held = []
            page.route("**/version", lambda route: held.append((route, route.fetch())), times=1)
            while not held:
                page.clock.fast_forward(2000)
            page.clock.fast_forward("59:00")
            (process,) = service.sql(service.run("web_live.py"), "SELECT pid FROM processes").json()["rows"]
            route, response = held[0]
            route.fulfill(response=response)
            os.kill(process["pid"], signal.SIGKILL)
            jobs.wait_for_writers(tmp_path)
            page.clock.fast_forward(10_000)
            page.wait_for_selector(".state.killed")
            assert tab.settled().evaluate("window.notReloaded")
            other = new_tab().open(service.link(*address.removeprefix(service.base).split("#")))
            assert "Host RAM" in other.text_content(".finding") and other.inner_text(".holders-note") == note
        finally:
            page.close()
            if job:
                jobs.end(job)


def test_the_timeline_pans_with_shift_and_a_double_click_shows_all_of_it_again(service, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('needles.py')}"))
    start, end = tab.time_range()
    tenth = (end - start) / 10
    tab.zoom(start + 2 * tenth, start + 4 * tenth)
    page.keyboard.down("Shift")
    tab.zoom(start + 3.5 * tenth, start + 2.5 * tenth)
    page.keyboard.up("Shift")
    assert tab.time_range() == pytest.approx([start + 3 * tenth, start + 5 * tenth], abs=tenth / 20)
    page.dblclick(".chart")
    assert tab.settled() and tab.time_range() == [start, end]
