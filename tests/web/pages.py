"""What the page's tests share."""

import json

import memtrace_analysis
from memtrace_analysis.web.report import render_report
from support.command import memtrace

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def rows_of(*arguments):
    printed = memtrace(*arguments, "--format", "json")
    assert printed.returncode == 0, printed.stderr
    return json.loads(printed.stdout)["rows"]


def report_of(trace, directory, *max_bytes):
    with memtrace_analysis.open(trace) as opened:
        (directory / "report.html").write_text(render_report(opened._database, *max_bytes))
    return directory / "report.html"
