"""Diagnose a recorded job, and hold every finding to what all findings promise."""

import functools
import re

import memtrace_analysis
from memtrace_analysis import findings, questions
from memtrace_analysis.text import units

_SIZE = re.compile(r"(?<![\w.])\d+(?:\.\d+)? (?:[KMGT]iB|B)\b")


@functools.cache
def diagnosed(path, attempt=None, only=None):
    """The Diagnosis of the trace at `path`. Looking for `only` some kinds is several times quicker."""
    with memtrace_analysis.open(path, attempt=attempt) as trace:
        diagnosis = findings.diagnose(trace._open_database(), only) if only else trace.diagnose()
        assert not [note for note in diagnosis.notes if "bug in memtrace" in note]
        for finding in diagnosis.findings:
            assert finding.fix and "None" not in finding.title
            _assert_evidence_has_the_figures(finding, trace.sql(finding.evidence_sql).rows.to_pylist())
            if finding.question:
                questions.parse(finding.question)
    return diagnosis


def the(kind, path, attempt=None):
    """The only finding of that kind."""
    found = diagnosed(path, attempt).findings
    matching = [finding for finding in found if finding.kind == kind]
    assert len(matching) == 1, [finding.summary for finding in found]
    return matching[0]


def kinds(path, attempt=None):
    return [finding.kind for finding in diagnosed(path, attempt).findings]


def problems(path, attempt=None):
    """Kind and summary of each warning and error."""
    found = diagnosed(path, attempt).findings
    return [(finding.kind, finding.summary) for finding in found if finding.severity != "info"]


def only_problem(kind, path, attempt=None):
    """One cause gives one warning or error."""
    raised = problems(path, attempt)
    assert [name for name, _ in raised] == [kind], raised
    return diagnosed(path, attempt).findings[0]


def _assert_evidence_has_the_figures(finding, rows):
    """`bytes`, and each size in the title and the details, is a value of the evidence or the sum of a column."""
    assert rows, finding.evidence_sql
    columns = [[row[name] for row in rows if isinstance(row[name], int | float)] for name in rows[0]]
    figures = {figure for column in columns for figure in [*column, sum(column)]}
    assert finding.bytes is None or finding.bytes in figures, (finding.bytes, rows)
    quoted = set(_SIZE.findall(" ".join([finding.title, *finding.details])))
    assert quoted <= set(map(units.format_size, figures)), (finding.summary, rows)
