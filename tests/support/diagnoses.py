"""Diagnose a recorded job, and hold every finding to what all findings promise."""

import functools
import json
import re

import memtrace_analysis
from memtrace_analysis import findings, questions
from memtrace_analysis.text import units

_SIZE = re.compile(r"(?<![\w.])\d+(?:\.\d+)? (?:[KMGT]iB|B)\b")
_DURATION = re.compile(r"(?<![\w.])\d+(?:\.\d+)? (?:ms|s|min|h|d)\b")


@functools.cache
def diagnosed(path, attempt=None, only=None):
    """The Diagnosis of the trace at `path`. Looking for `only` some kinds is several times quicker."""
    with memtrace_analysis.open(path, attempt=attempt) as trace:
        diagnosis = findings.diagnose(trace._open_database(), only) if only else trace.diagnose()
        assert not [note for note in diagnosis.notes if "bug in memtrace" in note]
        for finding in diagnosis.findings:
            assert finding.fix and "None" not in finding.title
            _assert_evidence_has_the_figures(finding, trace.sql(finding.evidence_sql).rows.to_pylist())
            _assert_json_has_the_figures(finding)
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


def _numbers_in(value):
    if isinstance(value, dict | list):
        return {n for each in (value.values() if isinstance(value, dict) else value) for n in _numbers_in(each)}
    return {value} if isinstance(value, int | float) else set()


def _assert_json_has_the_figures(finding):
    """Each size and duration in its sentences is one of its `facts`, and each saving belongs to one of its `fixes`."""
    document = json.loads(json.dumps(finding.to_json()))
    numbers = _numbers_in(document["facts"])
    assert set(_SIZE.findall(document["summary"])) <= set(map(units.format_size, numbers)), document
    durations = {units.format_duration(number * scale) for number in numbers for scale in (1, 1e9)}
    assert set(_DURATION.findall(document["summary"])) <= durations, document
    assert all(fix["text"] in document["fix"] for fix in document["fixes"])
    assert document["fixes"][0]["saves_bytes"] == (document["saves_bytes"] or None)
    savings = [units.format_size(fix["saves_bytes"]) for fix in document["fixes"] if fix["saves_bytes"]]
    assert not finding.options or re.findall(r"\(saves (?:at least )?([\d.]+ \w+)", document["fix"]) == savings


def _assert_evidence_has_the_figures(finding, rows):
    """`bytes`, and each size in the title and the details, is a value of the evidence or the sum of a column."""
    assert rows, finding.evidence_sql
    columns = [[row[name] for row in rows if isinstance(row[name], int | float)] for name in rows[0]]
    figures = {figure for column in columns for figure in [*column, sum(column)]}
    assert finding.bytes is None or finding.bytes in figures, (finding.bytes, rows)
    quoted = set(_SIZE.findall(" ".join([finding.title, *finding.details])))
    assert quoted <= set(map(units.format_size, figures)), (finding.summary, rows)
