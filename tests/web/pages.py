"""What the page's tests share."""

import memtrace_analysis
from memtrace_analysis.web.report import render_report

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def report_of(trace, directory, *max_bytes):
    with memtrace_analysis.open(trace) as opened:
        (directory / "report.html").write_text(render_report(opened._database, *max_bytes))
    return directory / "report.html"
