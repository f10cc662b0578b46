"""The table of the ranks' last calls, and that it marks the ranks that `memtrace diagnose` blames."""

import gzip
import json
import re

import pytest

from memtrace_analysis.text import units
from support import hangs, public
from support.command import memtrace
from web.pages import PHONE, report_of

# For each table, each row's name and the text of its cells, with whether the eye sees them as red.
_READ_TABLES = """tables => {
    const red = getComputedStyle(document.querySelector(".finding.error .severity") ?? document.body).color;
    const isRed = part => [part, ...part.querySelectorAll("*")].map(each => getComputedStyle(each))
        .some(style => style.color === red || style.boxShadow.includes(red));
    return tables.map(table => [...table.querySelectorAll("tr:has(.who)")].map(row => ({
        name: row.querySelector(".who b").innerText,
        cells: [...row.querySelectorAll("td")].map(cell => cell.innerText.split("\\n").filter(Boolean)),
        isRed: isRed(row),
    })));
}"""


@pytest.fixture(scope="module")
def scenario(record):
    return hangs.recorded(record)


@pytest.fixture
def shown(new_tab, tmp_path):
    """shown(trace) gives its page and the cells of its first table by row, once they agree with the command."""

    def show(trace, attempt=0, **options):
        printed = json.loads(memtrace("diagnose", trace, "--attempt", attempt, "--format", "json").stdout)
        (finding,) = (each for each in printed["findings"] if each["severity"] == "error")
        assert memtrace("report", trace, "--attempt", attempt, "-o", tmp_path / "report.html").returncode == 0
        page = new_tab(**options).open((tmp_path / "report.html").as_uri())
        said = page.locator(".finding.error :is(.headline, p)").all_inner_texts()
        assert ". ".join(map(str.strip, said)) == finding["summary"]
        assert all(note in page.text_content("main") for note in printed["notes"] if "The job ended" in note)
        tables = page.locator(".last-calls").evaluate_all(_READ_TABLES)
        red = [rank for table in tables for row in table if row["isRed"] for rank in ranks_in(row["name"])]
        assert sorted(red) == finding["ranks"]
        return page, {row["name"]: row["cells"] for row in tables[0]}

    return show


def ranks_in(name):
    spans = re.findall(r"(\d+)(?:-(\d+))?", name)
    return [rank for first, last in spans for rank in range(int(first), int(last or first) + 1)]


def flagged(page):
    return page.locator(".blamed .who b").all_inner_texts()


def test_an_unmatched_send_has_its_peer_its_size_and_the_missing_receive_below_it(scenario, shown):
    page, rows = shown(scenario("unreceived").path, scenario("unreceived").attempt)
    assert rows["rank 0"][-1][:2] == ["send, rank 1, 256 KiB", "message 3"]
    assert rows["rank 1"][-1] == ["no such call"] and flagged(page) == ["rank 1"]
    assert rows["rank 2"][-1][:2] == ["recv, rank 1, 256 KiB", "message 2"]


def test_a_profile_shows_its_last_collectives_though_they_have_no_group_or_number(new_tab, tmp_path):
    source = public.trace("v100_nccl_rank1.json.gz")
    assert set(re.findall(rb'"c10d::(\w+)"', gzip.decompress(source.read_bytes()))) == {b"allreduce_"}
    page = new_tab().open(report_of(source, tmp_path).as_uri())
    page.click("#last-calls summary")
    assert page.locator(".last-calls :is(.who, .call) b").all_inner_texts() == ["rank 1", *["all_reduce"] * 3]
    assert not re.search("Sends|no name|no such call|None|flagged", page.inner_text("#collectives"))


def test_opposite_orders_are_seen_in_the_rows_and_the_wait_is_the_watchdogs(scenario, shown):
    swaps = scenario("swaps")
    page, rows = shown(swaps.path, swaps.attempt, **PHONE)
    large, small = ["all_reduce 1 MiB", "#5 on process group 1"], ["all_reduce 192 B", "#5 on process group 2"]
    last_two = {name: [cell[:2] for cell in cells[-2:]] for name, cells in rows.items()}
    assert last_two == {"ranks 0-1": [large, small], "rank 2": [small, large]} and flagged(page) == ["rank 2"]

    log = (swaps.path.parent / "stderr").read_text()
    logged = min(map(int, re.findall(r"NumelIn=48,.*? ran for (\d+) milliseconds", log))) / 1000
    waited = re.search(r"for ([\d.]+) s, until NCCL's watchdog", page.inner_text(".finding.error"))[1]
    assert float(waited) == pytest.approx(logged, abs=0.5)
    assert swaps.rows("SELECT max(last_seen_ns) - (SELECT max(end_ns) FROM collectives) > 5e8 FROM processes") == [
        (True,)
    ]


def test_a_rank_that_skips_a_call_is_marked_and_was_ended_after_the_others_timed_out(record, shown):
    job = record(hangs.SCRIPT, "deviates:stalls", ranks=4, check=False)
    page, rows = shown(job.trace)
    assert rows["rank 2"][-1] == ["no such call"] and flagged(page) == ["rank 2"]
    # A rank whose peer times out first loses its connection instead.
    timed_out = units.name_ranks(set(map(int, re.findall(r"\[rank(\d)\]: RuntimeError: .*Timed out", job.stderr))))
    assert re.search(
        rf"The job ended with RuntimeError on {timed_out} at hangs.py:\d+: Timed out .* Then torchrun ended rank 2\.",
        page.text_content("main"),
    )
    checked = memtrace("check", job.trace, "--max-peak", "1TiB").stdout
    assert "RuntimeError" in checked and "SIGTERM" not in checked


def test_a_rank_that_makes_a_call_of_its_own_is_the_one_in_the_headline_and_the_table(scenario, shown):
    page, rows = shown(scenario("deviates").path, scenario("deviates").attempt)
    assert page.inner_text(".finding.error .headline").startswith("Rank 2 called the broadcast")
    assert rows["rank 2"][-1][0] == "broadcast 4 KiB" and flagged(page) == ["rank 2"]
    assert {cells[-1][0] for name, cells in rows.items() if name != "rank 2"} == {"all_reduce 4 KiB"}


def test_a_deadlock_marks_every_rank_in_it_with_its_calls_in_order(scenario, shown):
    _, rows = shown(scenario("ring").path, scenario("ring").attempt)
    assert {name: [cell[0] for cell in cells[-2:]] for name, cells in rows.items()} == {
        f"rank {rank}": [f"send, rank {(rank + 1) % 3}, 8 MiB", f"recv, rank {(rank - 1) % 3}, 8 MiB"]
        for rank in range(3)
    }
