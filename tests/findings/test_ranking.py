"""One cause gets one finding."""

import pytest

from memtrace_analysis.findings import Finding, Subject
from memtrace_analysis.findings.ranking import ranked


def finding(kind, severity, site=None, **rest):
    about = [Subject(0, "cuda:0", site)]
    return Finding(kind=kind, severity=severity, title="", ranks=[0], fix="", evidence_sql="", subjects=about, **rest)


@pytest.mark.parametrize(
    ("severity", "site", "kept"),
    [("warning", 1, ["gc_retained"]), ("info", 1, ["leak", "gc_retained"]), ("error", 2, ["gc_retained", "leak"])],
)
def test_a_cause_replaces_its_effect_unless_it_is_milder_or_elsewhere(severity, site, kept):
    effect = finding("leak", "warning", 1, explained_by=["gc_retained"])
    assert [each.kind for each in ranked([effect, finding("gc_retained", severity, site)])] == kept


def test_warnings_go_by_what_their_fixes_save_or_by_size_where_that_is_unknown():
    found = [
        finding("unknown", "warning", bytes=20),
        finding("small", "warning", bytes=800, saves_bytes=1),
        finding("large", "warning", bytes=7, saves_bytes=50),
        finding("minor", "info", saves_bytes=99),
    ]
    assert [each.kind for each in ranked(found)] == ["large", "unknown", "small", "minor"]
