"""The page as one file that needs nothing else."""

from __future__ import annotations

from memtrace_analysis.engine.database import Database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import diagnose
from memtrace_analysis.text import units
from memtrace_analysis.web import assets
from memtrace_analysis.web.detail import LEVELS
from memtrace_analysis.web.page import Page
from memtrace_analysis.web.templating import render

MAX_BYTES = 10_000_000


def render_report(database: Database, max_bytes: int = MAX_BYTES, trace: str | None = None) -> str:
    """The most detailed page that takes at most `max_bytes`. Less detail means fewer points, never lower peaks."""
    static = assets.for_page(served=False)
    if max_bytes < len(static.script) + len(static.style):
        raise MemtraceError(f"No report fits in {units.format_size(max_bytes)}.")
    page = Page(database, diagnose(database), trace)
    for detail in LEVELS:
        data = page.embedded(detail)  # first, because reading the events can add notes
        html = render("run.html", **page.context(detail), data=data, served=False)
        if (size := len(html.encode())) <= max_bytes:
            return html
    raise MemtraceError(f"The smallest report of this run takes {units.format_size(size)}. Use `memtrace serve`.")
