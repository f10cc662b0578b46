"""Ranks disagree on a call or on the order of two, or one never arrives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.case import Evidence
from memtrace_analysis.findings.kinds import _hangs, _standoffs
from memtrace_analysis.findings.kinds._standoffs import SLACK_NS, Standoff
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_duration

_KIND = "collective_mismatch"


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_raw_collectives"):
        return
    evidence = case.evidence(_KIND)
    if case.database.workspace.caveats.damaged_tables() & {"collectives", "collective_ends"}:
        case.cannot_check(_KIND, "a file of collectives is damaged")
        return
    calls = [rows for rows, _ in evidence.grouped("channel_id", "seq") if any(row["op"] for row in rows)]
    standoffs = list(map(Standoff.of, calls))
    orders = case.evidence(_KIND, "order").grouped("inversion_id") if case.has("_inversions") else []
    if not standoffs and not orders:
        return
    ranks = [row for row in case.evidence("killed", "rank_endings", slack_ns=SLACK_NS).rows if row["rank"] is not None]
    stuck = [standoff for standoff in standoffs if standoff.stuck]
    fatal = [(rows, sql) for rows, sql in orders if _stopped_at(rows) and not _standoffs.has_crashed(ranks)]
    if fatal and not any(s.differing and s.call["start_ns"] < fatal[0][0][0]["start_ns"] for s in stuck):
        yield _opposite_orders(*fatal[0], ranks)
    else:
        yield from _stops(case, stuck, ranks, evidence)
        yield from (_opposite_orders(rows, sql, []) for rows, sql in orders[:1] if _all_went_through(rows))
    yield from _survived([each for each in standoffs if not each.stuck and not each.call["may_be_offset"]], evidence)


def _finding(sql: str, stopped: list[Row], call: Row, **fields: Any) -> Finding:
    """`stopped` has every rank if the job stopped at the call, since a hang takes the whole job with it."""
    return Finding(
        kind=_KIND,
        severity="error" if stopped else "warning",
        evidence_sql=sql,
        question="collectives",
        failed_ns=call["start_ns"] if stopped else None,
        seen_ns=call["start_ns"],
        subjects=[Subject(row["process_id"]) for row in stopped],
        **fields,
    )


def _stops(case: Case, stuck: list[Standoff], ranks: list[Row], evidence: Evidence) -> Iterator[Finding]:
    def finding(standoffs: list[Standoff], fields: dict[str, Any]) -> Finding:
        sql = evidence.sql(channel_id=[standoff.call["channel_id"] for standoff in standoffs])
        fields["details"] = [*fields["details"], *_hangs.blindness(standoffs[0].entered)]
        return _finding(sql, ranks, standoffs[0].call, **fields)

    causes = _standoffs.first_causes(stuck)
    if stuck and not causes and _standoffs.is_deadlock(stuck, ranks):
        yield finding(stuck, _hangs.deadlock(stuck))
    hangs = [standoff for standoff in causes if _standoffs.is_hang(standoff, ranks)]
    for alike in _by_cause(hangs):
        yield finding(alike, _described(alike))
    if causes and not hangs and causes[0].call["ending"] == "running":
        case.note(_still_waiting(causes[0]))


def _described(alike: list[Standoff]) -> dict[str, Any]:
    first = alike[0]
    if _differs_in_arguments(first):
        details = [f"{_hangs.waiting(first.stuck)}.", _hangs.position(first.call, len(alike) - 1)]
        return _hangs.different_arguments(first) | {"details": details}
    if first.differing or first.absent:
        return _hangs.too_slow(first) or _hangs.never_called(alike)
    return _hangs.never_finished(first)


def _differs_in_arguments(standoff: Standoff) -> bool:
    """One op from two lines is two calls, unless it has a source, which often has a line of its own."""
    if not standoff.differing:
        return False
    call, other = standoff.call, standoff.differing[0]
    is_one_call = call["path"] == other["path"] or call["peer_rank"] is not None or not standoff.stuck
    return {call["op"], other["op"]} == {"send", "recv"} or (call["op"] == other["op"] and is_one_call)


def _still_waiting(standoff: Standoff) -> str:
    waits = _hangs.waiting(standoff.stuck, _hangs.named(standoff.call))
    if not standoff.absent:
        return f"{waits}, which every recorded member has called."
    idle = min(row["idle_ns"] or 0 for row in standoff.absent)
    doing = f" after {format_duration(idle)} without allocating or communicating" if idle >= SLACK_NS else ""
    return f"{waits} for {words.whose(standoff.absent)}, which may yet arrive{doing}."


def _by_cause(hangs: list[Standoff]) -> list[list[Standoff]]:
    """Groups that hang on one line have one cause, and a rank that is already part of one makes no second."""
    lines: dict[tuple[object, ...], list[Standoff]] = defaultdict(list)
    involved: set[int] = set()
    for standoff in hangs:
        line = standoff.call["op"], standoff.call["file"], standoff.call["line"]
        odd = words.ranks_of(standoff.differing or standoff.absent or standoff.expected)
        if line in lines or not involved.issuperset(odd):
            lines[line].append(standoff)
            involved.update(odd, words.ranks_of(standoff.expected))
    return list(lines.values())


def _survived(standoffs: list[Standoff], evidence: Evidence) -> Iterator[Finding]:
    """Different ops that both completed were matched in some other way, as on a group with two backends."""
    for standoff in standoffs:
        call = standoff.call
        if _differs_in_arguments(standoff) and call["on_gpu"] == standoff.differing[0]["on_gpu"]:
            fields, outcome = _hangs.different_arguments(standoff), "The job went on with wrong data"
        elif not standoff.differing and {row["ending"] for row in standoff.absent} == {"clean"} == {call["ending"]}:
            fields, outcome = _hangs.never_called([standoff]), "The job ended all the same"
        else:
            continue
        fields["details"] = [f"{outcome}, and may hang another time.", _hangs.position(call)]
        yield _finding(evidence.sql(channel_id=call["channel_id"]), [], call, **fields)
        return


def _stopped_at(calls: list[Row]) -> bool:
    """Whether the ranks got no further than these calls, and waited."""
    ended = [
        row | {"outcome": "enqueued"} if row["is_last"] and row["outcome"] == "completed" else row for row in calls
    ]
    waited = any(row["timed_out"] or (row["idle_ns"] or 0) >= SLACK_NS for row in calls)
    return (
        waited
        and words.ranks_of(row for row in ended if _standoffs.is_stuck(row)) == words.ranks_of(calls)
        and not (_all_went_through(calls) and all(row["reported"] != "signal SIGABRT" for row in calls))
    )


def _all_went_through(calls: list[Row]) -> bool:
    return all(row["outcome"] == "completed" or row["ending"] == "clean" for row in calls)


def _opposite_orders(calls: list[Row], sql: str, stopped: list[Row]) -> Finding:
    firsts, seconds = calls[::2], calls[1::2]
    sides = [
        [row for row in firsts if row["group_name"] == name]
        for name in (calls[0]["group_name"], calls[1]["group_name"])
    ]
    usual, odd = sorted(sides, key=len, reverse=True)
    details = []
    for side in (usual, odd):
        first, second = side[0], seconds[firsts.index(side[0])]
        details.append(
            f"{_hangs.subject(side)} called {_hangs.named(first)} on {_hangs.group_of(first)}, "
            f"and then {_hangs.named(second)} on {_hangs.group_of(second)}."
        )
    if not stopped:
        details.append("The calls went through this time, but NCCL can deadlock on that.")
    elif _all_went_through(calls):
        details.append(
            "The calls went through, but NCCL can deadlock on that. The ranks made no more, and were aborted."
        )
    else:
        details += [f"{_hangs.waiting(calls, 'them')}.", *_hangs.blindness(calls)]
    groups = f"{_hangs.group_of(calls[0])} and {_hangs.group_of(calls[1])}"
    title = f"{_hangs.subject(odd)} and {words.whose(usual)} call {groups} in opposite orders"
    blamed = firsts if len(odd) == len(usual) else odd
    return _finding(
        sql, stopped, odd[0], **_hangs.about(odd[0], blamed, title=title, details=details, fix=_hangs.SAME_ORDER)
    )
