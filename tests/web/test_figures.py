"""What the page shows in a browser is what the command says."""

import pickle

import pytest

from formats import files
from memtrace_analysis.text import units
from support import frameworks, jobs, page_runs, public
from support.command import memtrace
from web.pages import PHONE, report_of, rows_of

MIB = 1 << 20
# Of each text against its parent's background, as WCAG defines it.
CONTRASTS = """texts => texts.map(text => {
    const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const {color, opacity} = getComputedStyle(text);
    const {backgroundColor} = getComputedStyle(text.parentElement);
    const lights = [[backgroundColor, 1], [color, opacity]].map(([fill, alpha]) => {
        Object.assign(pixel, {fillStyle: fill, globalAlpha: alpha}).fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...pixel.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + .055) / 1.055) ** 2.4);
        return .2126 * red + .7152 * green + .0722 * blue + .05;
    });
    return Math.max(...lights) / Math.min(...lights);
})"""


def test_a_plateau_gives_its_own_level_however_near_the_next_point_is(service, plateaus, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('plateaus.py')}", "place=gpu-0&scope=tensors&zoom=all"))
    tab.zoom(20.5, 23.5)
    (started,) = rows_of("sql", "SELECT started_ns FROM processes", plateaus)
    for seconds in (21.1, 21.95, 22.95):  # the last two are just before a rise and a fall
        live = (
            "SELECT sum(bytes) AS bytes FROM allocations WHERE allocated_ns <= {0} AND coalesce(freed_ns > {0}, true)"
        )
        (expected,) = rows_of("sql", live.format(started["started_ns"] + int(seconds * 1e9)), plateaus)
        assert tab.hovered(seconds)["total"] == units.format_size(expected["bytes"])
        with page.expect_response(lambda response: "&ts_ns=" in response.url):
            page.mouse.click(*tab.point_at(seconds))
        assert f": {units.format_size(expected['bytes'])} in tensors" in tab.settled().inner_text(".holders-note")


@pytest.mark.parametrize(("loading_mib", "skips"), [(0, True), (700, False)])
def test_a_slow_start_is_skipped_only_up_to_the_first_pass_and_never_over_a_peak(new_tab, tmp_path, loading_mib, skips):
    trace = page_runs.plateaus(tmp_path / "run", loading_mib)
    tab = new_tab()
    page = tab.open(report_of(trace, tmp_path).as_uri() + "#place=gpu-0&scope=tensors")
    start, _ = tab.time_range()
    assert (start > 15) == skips == page.is_visible(".unzoom") and start < 20
    assert tab.top() == units.format_size(max(files.peaks(trace).values()))
    assert tab.hovered(22.5)["total"] == "500 MiB"


def test_a_comparison_counts_a_context_that_came_after_the_peak(service, new_tab, late_contexts):
    before, after = (service.run(name) for name in ("late_stray.py", "no_stray.py"))
    page = new_tab().open(service.link(f"/compare?a={before}&b={after}"))
    old, new = (
        units.format_size(sum(row["bytes"] for row in rows_of("query", "contexts", each))) for each in late_contexts
    )
    assert (old, new) == ("900 MiB", "600 MiB")
    assert f"memory in CUDA contexts from {old} to {new}" in page.inner_text("#changes")


def test_the_breakdown_and_a_finding_each_link_to_their_time(service, training, new_tab):
    tab = new_tab()
    page = tab.open(service.link(f"/runs/{service.run('questions_training.py')}"))
    origin = min(row["started_ns"] for row in rows_of("sql", "FROM processes", training.trace))
    (sampled,) = {row["ts_ns"] for row in rows_of("query", "breakdown of gpu 1", training.trace)}
    (created,) = (row["created_ns"] for row in rows_of("query", "contexts", training.trace) if row["stray"])
    for link, ts_ns in (
        ("#gpu-breakdown [data-place=gpu-1].time", sampled),
        (".finding:has-text('stray_context') [data-place]", created),
    ):
        instant = f"at {(ts_ns - origin) / 1e9:.4f} s"
        assert page.inner_text(link).endswith(instant)
        page.click(link)
        page.wait_for_selector(f".holders-note:has-text('{instant}')")
        start, end = tab.settled() and tab.time_range()
        assert start <= (ts_ns - origin) / 1e9 <= end


def test_allocations_that_would_look_the_same_share_a_row_and_its_stacks_fit_a_phone(plateaus, new_tab, tmp_path):
    tab = new_tab(**PHONE)
    page = tab.open(report_of(plateaus, tmp_path).as_uri() + "#place=gpu-0&flame=stack")
    (asked,) = rows_of("query", "top allocations by line", "--line", 9, "--file", "plateaus.py", plateaus)
    (row,) = (row for row in tab.holders() if row["Line"] == "plateaus.py:9")
    assert (row["Size"], row["Blocks"]) == (units.format_size(asked["bytes"]), "2")
    page.click(".holders tr:has-text('plateaus.py:9') td")
    assert page.locator(".stack p").all_inner_texts() == ["60 MiB from this stack", "40 MiB from this stack"]
    edges = "parts => parts.map(part => part.getBoundingClientRect().right + part.scrollWidth - part.clientWidth)"
    assert max(page.locator(".stack .frames div, .legend").evaluate_all(edges)) <= PHONE["viewport"]["width"]


@pytest.fixture(scope="module")
def llama(record, tmp_path_factory):
    """The trace of an OOM, and its report."""
    trace = frameworks.path_in(frameworks.recorded(record), "oom")
    return trace, report_of(trace, tmp_path_factory.mktemp("llama")).as_uri()


def test_live_allocations_are_legible_on_any_screen_and_keep_the_keyboard_s_focus(llama, new_tab):
    tab = new_tab(color_scheme="dark")
    page = tab.open(llama[1])
    assert page.locator(".portion i").first.bounding_box()["width"] > 40
    for _ in ("dark", "light"):
        assert min(page.locator(".flame small").evaluate_all(CONTRASTS)) >= 4.5
        page.click("#theme")
    for control in (
        "[data-choice=at] [value=end]",
        "[data-choice=at] [value=peak]",
        ".holders th button",
        ".flame button",
    ):
        pressed = page.locator(control).last
        name = pressed.get_attribute("title") or pressed.inner_text()
        pressed.press("Enter")
        assert tab.settled().evaluate("document.activeElement.title || document.activeElement.textContent") == name

    page.set_viewport_size({"width": 390, "height": 800})
    assert min(page.locator("#theme").bounding_box()[side] for side in ("width", "height")) >= 44
    assert page.locator("#holders .scroll").evaluate("table => table.scrollWidth <= table.clientWidth")
    assert page.locator(".holders .swatch").first.bounding_box()["width"] > 50  # the colour alone takes 14


def test_repeated_modules_are_folded_and_the_file_has_the_replayed_advice(llama, new_tab):
    (trace, report), tab = llama, new_tab()
    page = tab.open(report)
    asked = rows_of("query", "top allocations by category", "--module", "model.layers.*.mlp", "--at", "failure", trace)
    assert page.locator(".flame [title^='layers.*']").count() == 1 and not page.locator(".flame [title^='*']").count()
    box = page.locator(".flame button[title^='mlp']")
    assert box.locator("small").inner_text() == units.format_size(sum(row["bytes"] for row in asked))
    assert tab.holders()[0]["Module"].startswith("model.layers.*.") and "modeling_llama.py" in page.inner_text(
        ".holders"
    )
    advice = page.locator(".finding").first.locator("dd.fix, dd.advice").all_inner_texts()
    said = " ".join(memtrace("diagnose", trace).stdout.split())
    assert len(advice) > 1 and all("(saves " in option and option in said for option in advice)


def test_a_snapshot_with_no_history_is_given_none(new_tab, tmp_path):
    source = public.trace("legacy_state_only.pickle")
    page = new_tab().open(report_of(source, tmp_path).as_uri())
    assert page.is_hidden(".chart") and "only its final state" in page.inner_text(".chart-note")
    assert page.locator("[data-choice=at] button").all_inner_texts() == ["Snapshot"]
    assert f"{units.format_size(max(files.peaks(source).values()))} in tensors." in page.inner_text(".holders-note")


def test_a_fallback_trace_shows_what_it_lacks_as_unknown_and_not_as_trouble(record, new_tab, tmp_path):
    no_compiler = {"CXX": "no-such-compiler", "TORCH_MEMTRACE_CACHE": "empty-cache"}
    trace = record(jobs.JOBS / "recorder" / "ddp.py", "intrude", gpus=2, ranks=2, env=no_compiler).trace
    page = new_tab().open(report_of(trace, tmp_path).as_uri())
    assert {row["bytes"] for row in rows_of("query", "contexts", trace)} == {None}
    cells = page.locator(".cell").all()
    assert cells and all("context unknown" in cell.get_attribute("title") for cell in cells)
    assert not page.locator("main").get_by_text("0 B", exact=True).count()
    assert page.locator(".call").count() and not page.locator(".call:is(.waiting, .failed, .differs)").count()
    assert page.get_attribute("#last-calls", "open") is None


def test_a_hang_has_a_column_for_each_number_though_one_rank_ran_on(new_tab, tmp_path):
    trace = page_runs.hang(tmp_path / "run", ranks=6, odd=4, ahead=2)
    page = new_tab().open(report_of(trace, tmp_path).as_uri())
    numbers = [int(text[1:]) for text in page.locator(".last-calls th[scope=col]").all_inner_texts()]
    calls = {(row["rank"], row["seq"]): row["op"] for row in rows_of("sql", "FROM collectives", trace)}
    for rank, name in ((0, "ranks 0-3, 5"), (4, "rank 4")):
        cells = page.locator(".last-calls tr", has=page.get_by_text(name, exact=True)).locator("td").all_inner_texts()
        assert [cell.split()[0] for cell in cells] == [calls.get((rank, number), "no") for number in numbers]
    assert numbers[-3:] == [5, 6, 7] and page.locator(".call.differs b").all_inner_texts() == ["barrier"]


@pytest.mark.parametrize(
    "command", [["report"], ["bundle"], ["export", "--to", "snapshot"], ["export", "--to", "perfetto"]]
)
def test_no_output_replaces_an_input_by_any_of_its_names(command, plateaus, tmp_path):
    (tmp_path / "ranks").mkdir()
    source = files.write_snapshot(tmp_path / "ranks" / "rank0.pickle", [files.segment(MIB)])
    (tmp_path / "link").symlink_to(source)
    recorded = next(plateaus.rglob("events-*.arrows"))
    for trace, output in ((source, source), (tmp_path / "link", source), (source.parent, source), (plateaus, recorded)):
        before = output.read_bytes()
        printed = memtrace(*command, trace, "-o", output, "--force")
        assert printed.returncode == 2 and "is read as the trace" in printed.stderr and output.read_bytes() == before
    assert pickle.loads(source.read_bytes())["segments"]
