"""The conditions of `memtrace check`. Each passes, fails, or is unknown if the trace is incomplete."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from memtrace_analysis.comparison import completeness, sections
from memtrace_analysis.comparison.pairs import is_selected, paired_peaks
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import SEVERITIES, diagnose, kind_names
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size, parse_size

_MAX_FAILURES = 10


@dataclass(frozen=True)
class Outcome:
    check: str
    result: str  # passed, failed or unknown
    detail: str
    bytes: int | None = None
    limit_bytes: int | None = None


@dataclass(frozen=True)
class Tolerance:
    text: str
    fraction: Fraction
    size: int

    @classmethod
    def parse(cls, text: str) -> Tolerance:
        if match := re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*%\s*", text):
            return cls(text, Fraction(match[1]) / 100, 0)
        if re.fullmatch(r"[\d.\s]*[1-9][\d.\s]*", text):
            raise MemtraceError(f"--tolerance {text} needs a unit. Write {text}% or a size such as 64MiB.")
        try:
            return cls(text, Fraction(0), parse_size(text))
        except MemtraceError:
            raise MemtraceError(f"{text!r} is not a tolerance. Write one such as 5% or 64MiB.") from None

    def limit(self, baseline: int) -> int:
        return baseline + int(baseline * self.fraction) + self.size


def exit_status(outcomes: Sequence[Outcome]) -> int:
    results = {outcome.result for outcome in outcomes}
    return 1 if "failed" in results else 3 if "unknown" in results else 0


def fail_if_job_died(database: Database, outcomes: list[Outcome]) -> list[Outcome]:
    """A job that died passes no check: the part that never ran might have needed more memory."""
    death = completeness.death(database)
    if death is None:
        return outcomes
    return [
        outcome if outcome.result == "failed" else replace(outcome, result="failed", detail=death)
        for outcome in outcomes
    ]


def max_peak(database: Database, limit: int, devices: Sequence[str]) -> list[Outcome]:
    """Every GPU, with all its processes together, or every process on the CPU if there is no GPU."""
    rows = database.run.with_process_names(database.rows(load("comparison/highest")))
    selected = [row for row in rows if any(is_selected(name, devices) for name in row["names"])]
    if not devices and any(row["is_gpu"] for row in rows):
        selected = [row for row in rows if row["is_gpu"]]
    elif devices and rows and not selected:
        there = ", ".join(sorted({row["device"] for row in rows}))
        raise MemtraceError(f"The job allocated nothing on {', '.join(devices)}. It did on: {there}.")

    def outcome(row: Row, result: str, relation: str) -> Outcome:
        users = (
            words.whose([{"rank": rank} for rank in row["ranks"]])
            if row["ranks"]
            else row.get("process_name", "the job")
        )
        detail = f"{row['device']} of {users} peaked at {_sizes(row['bytes'], relation, limit)}"
        return Outcome("max-peak", result, detail, row["bytes"], limit)

    above = [row for row in selected if row["bytes"] > limit]
    if failures := [row for row in above if row["bytes"] - row["unmapped_bytes"] > limit]:
        return _shortened([outcome(row, "failed", "above the limit of") for row in failures])
    reasons = completeness.lacking(database, peaks=True, devices=devices)
    reasons += [f"{row['device']} is above the limit only if an unmapped MemPool is counted" for row in above]
    if not selected:
        reasons.append("no allocation was recorded")
    if reasons:
        return [_unknown("max-peak", reasons)]
    return [outcome(selected[0], "passed", "within the limit of")]


def baseline(database: Database, earlier: Database, tolerance: Tolerance, devices: Sequence[str]) -> list[Outcome]:
    """Each rank's peak on each device, against the same in the earlier run."""
    pairs = [pair for pair in paired_peaks(earlier, database) if is_selected(pair["device"], devices)]
    pairs = [pair for pair in pairs if pair["does_work"]]
    if not devices and any(pair["device"].startswith("cuda") for pair in pairs):
        pairs = [pair for pair in pairs if pair["device"].startswith("cuda")]
    death = completeness.death(earlier)
    # A baseline that is too low would fail a good run.
    if reasons := [death] if death else completeness.lacking(earlier, peaks=True, devices=devices):
        return [_unknown("baseline", [f"in the baseline, {reason}" for reason in reasons])]
    known_ranks = {pair["rank"] for pair in pairs if pair["a_bytes"] is not None}
    comparable = [pair for pair in pairs if pair["b_bytes"] is not None and pair["rank"] in known_ranks]
    comparable.sort(key=lambda pair: (-pair["change_bytes"], -pair["b_bytes"]))

    def outcome(pair: Row, result: str, relation: str) -> Outcome:
        change = sections.percent(pair) if pair["a_bytes"] else "not used in the baseline"
        sizes = _sizes(pair["b_bytes"], "compared with", pair["a_bytes"] or 0)
        detail = (
            f"{pair['device']} of {words.whose([pair])} peaked at {sizes} ({change or 'the same'}), {relation} "
            f"{tolerance.text}"
        )
        return Outcome("baseline", result, detail, pair["b_bytes"], tolerance.limit(pair["a_bytes"] or 0))

    if grown := [pair for pair in comparable if pair["b_bytes"] > tolerance.limit(pair["a_bytes"] or 0)]:
        return _shortened([outcome(pair, "failed", "above the tolerance of") for pair in grown])
    reasons = completeness.lacking(database, peaks=True, devices=devices)
    ranks_now = {pair["rank"] for pair in pairs if pair["b_bytes"] is not None}
    if unmatched := [pair for pair in pairs if pair["rank"] in known_ranks ^ ranks_now]:
        reasons.append(f"only one of the two runs has a peak for {words.whose(unmatched)}")
    if reasons or not comparable:
        return [_unknown("baseline", reasons or ["the runs have no rank and device in common"])]
    return [outcome(comparable[0], "passed", "within the tolerance of")]


def parse_fail_on(words: Sequence[str]) -> frozenset[str]:
    """The kinds and severities in some comma-separated lists."""
    asked = [part.strip().lower().replace("-", "_") for word in words for part in word.split(",")]
    choices = [*SEVERITIES, "any", *kind_names()]
    for word in asked:
        if word not in choices:
            near = difflib.get_close_matches(word, choices, n=1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise MemtraceError(
                f"--fail-on {word!r} is not a severity or a kind of finding.{hint} Choose from: {', '.join(choices)}."
            )
    return frozenset("info" if word == "any" else word for word in asked)


def fail_on(database: Database, wanted: frozenset[str]) -> list[Outcome]:
    """A severity also stands for the worse ones."""
    diagnosis = diagnose(database)
    mildest = max((SEVERITIES.index(word) for word in wanted if word in SEVERITIES), default=-1)
    found = {check.kind for check in diagnosis.checks if check.result == "found"} & wanted
    failures = [
        Outcome("fail-on", "failed", f"{finding.severity} {finding.kind}: {finding.title}", finding.bytes)
        for finding in diagnosis.findings
        if (finding.kind in found and finding.harmless_reason is None) or SEVERITIES.index(finding.severity) <= mildest
    ]
    if failures:
        return _shortened(failures)
    # No trace can show every kind, so a severity passes on those that this one can, unless a diagnosis raised an error.
    needed = wanted | set(diagnosis.broken if mildest >= 0 else ())
    reasons = completeness.lacking(database, peaks=False)
    blocking = [check for check in diagnosis.checks if check.result == "unknown" and check.kind in needed]
    reasons += [
        f"not checked, because {check.reason}: {check.kind}" for check in blocking if check.reason not in reasons
    ]
    if reasons:
        return [_unknown("fail-on", reasons)]
    detail = f"no finding matches {', '.join(sorted(wanted))}"
    if diagnosis.unchecked and mildest >= 0:
        detail += f" (not checked: this trace has too little data for {', '.join(diagnosis.unchecked)})"
    return [Outcome("fail-on", "passed", detail)]


def _sizes(first: int, relation: str, second: int) -> str:
    """In bytes where rounding would make two different sizes look the same."""
    if first != second and format_size(first) == format_size(second):
        return f"{first:,} bytes, {relation} {second:,}"
    return f"{format_size(first)}, {relation} {format_size(second)}"


def _unknown(check: str, reasons: list[str]) -> Outcome:
    return Outcome(check, "unknown", f"cannot tell: {'; '.join(reasons)}")


def _shortened(failures: list[Outcome]) -> list[Outcome]:
    if len(failures) <= _MAX_FAILURES:
        return failures
    more = Outcome(failures[0].check, "failed", f"and {len(failures) - _MAX_FAILURES:,} more")
    return [*failures[:_MAX_FAILURES], more]
