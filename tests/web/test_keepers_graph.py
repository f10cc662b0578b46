"""The flame graph by keeper, in a browser."""

import memtrace_analysis
from memtrace_analysis.web.report import render_report
from support.kept import extraction
from support.page_runs import MARKUP


def test_paths_are_split_at_their_steps_and_stay_text(new_tab, tmp_path):
    name = MARKUP.replace(".", "")
    with memtrace_analysis.open(extraction(tmp_path / "run", features=f"stream > Feed.produce(): {name}[*]")) as trace:
        (tmp_path / "report.html").write_text(render_report(trace._database))
    tab = new_tab(bypass_csp=True)
    page = tab.open((tmp_path / "report.html").as_uri() + "#place=gpu-0&flame=keeper")

    def boxes():
        return page.locator(".flame [title]").evaluate_all("boxes => boxes.map(box => box.title.split('\\n')[0])")

    assert boxes()[:5] == [
        "all",
        "stream",
        "Feed.produce()",
        f"{name}[*]",
        "views of a tensor allocated at train.py:31",
    ]
    assert "269 MiB on cuda:0 of rank 0" in page.inner_text(".holders-note")
    assert [tab.holders()[0][column] for column in ("Size", "Blocks", "Via")] == ["256 MiB", "4", "view"]
    assert page.locator("img, main script").count() == 0
    page.click("#holders >> text=Last")
    tab.settled()
    assert boxes()[:4] == ["all", "model", "layers[*]", "weight"] and "grad" in boxes()
