"""Ranks disagree on the next collective, or one never arrives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.kinds._standoffs import SLACK_NS, Standoff, first_causes, is_hang
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_duration, format_size

_KIND = "collective_mismatch"


def find(case: Case) -> Iterator[Finding]:
    if len(case.database.run.ranks) < 2:
        return
    evidence = case.evidence(_KIND)
    if case.database.workspace.caveats.damaged_tables() & {"collectives", "collective_ends"}:
        case.cannot_check(_KIND, "a file of collectives is damaged")
        return
    groups = [rows for rows, _ in evidence.grouped("group_id") if any(row["op"] for row in rows)]
    standoffs = [standoff for standoff in map(Standoff.of, groups) if standoff.stuck]
    if not standoffs:
        return
    ranks = [row for row in case.evidence("killed", "rank_endings", slack_ns=SLACK_NS).rows if row["rank"] is not None]
    causes = first_causes(standoffs)
    hangs = [standoff for standoff in causes if is_hang(standoff, ranks)]
    if not hangs and causes[0].call["ending"] == "running" and causes[0].absent:
        case.note(f"{_waiting(causes[:1])} for {words.whose(causes[0].absent)}, which may yet arrive.")
    for alike in _by_cause(hangs):
        sql = evidence.sql(group_id=[standoff.call["group_id"] for standoff in alike])
        yield _finding(alike, standoffs, ranks, sql)


def _by_cause(hangs: list[Standoff]) -> list[list[Standoff]]:
    """Groups that hang on one line have one cause, and a rank that is already part of one makes no second."""
    lines: dict[tuple[object, ...], list[Standoff]] = defaultdict(list)
    involved: set[int] = set()
    for standoff in hangs:
        line, odd = (standoff.call["op"], standoff.call["file"], standoff.call["line"]), _odd([standoff])
        if line in lines or not involved.issuperset(odd):
            lines[line].append(standoff)
            involved.update(odd, words.ranks_of(standoff.expected))
    return list(lines.values())


def _odd(alike: list[Standoff]) -> list[int]:
    return words.ranks_of(row for standoff in alike for row in standoff.differing or standoff.absent)


def _finding(alike: list[Standoff], every: list[Standoff], endings: list[Row], sql: str) -> Finding:
    first, call, odd = alike[0], alike[0].call, _odd(alike)
    other = first.differing[0] if first.differing else None
    elsewhere = next((s.call for s in every if not other and odd[0] in words.ranks_of(s.stuck)), None)
    who = words.capitalised(words.who(odd))
    if other and other["op"] == call["op"]:
        title = f"{who} called {_named(call)} with {_arguments(other)}, and the others with {_arguments(call)}"
        fix = "give that collective the same size of tensor, dtype and source on every rank"
    else:
        title = f"{who} never called {_named(call)}"
        fix = _fix(first, odd, elsewhere is not None)
    group = "the default group" if call["description"] == "default_pg" else f"group {call['group_name']}"
    place = f"It is collective {call['seq']:,} of {group}, counting from 0"
    place += f", and {count(len(alike) - 1, 'more group')} stopped on the same line." if len(alike) > 1 else "."
    is_tie = len(first.differing) == len(first.expected)
    return Finding(
        kind=_KIND,
        severity="error",
        title=title,
        details=[f"{_waiting(alike)}.", *_instead(first, odd, elsewhere), place],
        ranks=sorted({*odd, *(words.ranks_of(first.expected) if is_tie else ())}),
        bytes=call["bytes"],
        file=call["file"],
        line=call["line"],
        fix=fix,
        evidence_sql=sql,
        question="collectives",
        failed_ns=call["start_ns"],
        subjects=[Subject(row["process_id"]) for row in endings],  # a hang takes the whole job with it
    )


def _named(call: Row) -> str:
    return f"the {call['op']} at {words.where(call)}" if call["file"] else f"the {call['op']}"


def _arguments(call: Row) -> str:
    return format_size(call["bytes"]) + ("" if call["root"] is None else f" and root {call['root']}")


def _waiting(alike: list[Standoff]) -> str:
    rows = [row for standoff in alike for row in standoff.expected]
    ranks, waited = words.ranks_of(rows), format_duration(max(standoff.waited_ns for standoff in alike))
    if any(row["ending"] == "running" and row["outcome"] != "failed" for row in rows):
        verb = f"{words.either(ranks, 'has', 'have')} waited {waited}"
        return f"{words.capitalised(words.who(ranks))} {verb} so far in {_named(rows[0])}"
    outcome = "timed out" if any(row["ending"] == "timeout" for row in rows) else "ended"
    return f"{words.capitalised(words.who(ranks))} waited in it for {waited}, until the job {outcome}"


def _instead(standoff: Standoff, odd: list[int], elsewhere: Row | None) -> Iterator[str]:
    row = (standoff.differing or standoff.absent)[0]
    who = words.capitalised(words.who([row["rank"]]))
    if standoff.differing:
        if row["op"] != standoff.call["op"]:
            yield f"{who} went on to {_named(row)} instead."
    elif elsewhere:
        yield f"{who} was itself waiting, in {_named(elsewhere)} of group {elsewhere['group_name']}."
    elif row["ending"] == "clean":
        yield f"{who} exited after {count(row['steps'] or 0, 'step')}."
    elif (row["idle_ns"] or 0) < standoff.waited_ns / 2 - SLACK_NS:
        yield f"{who} was still at work on something else."
    elif row["ending"] == "running":
        yield f"{who} has been idle for {format_duration(row['idle_ns'])}; if it is only slow, this will clear."
    else:
        yield f"{who} was alive, but neither allocated nor communicated."


def _fix(standoff: Standoff, odd: list[int], deadlocked: bool) -> str:
    call, rows = standoff.call, standoff.differing or standoff.absent
    if deadlocked:
        return "have every rank call the collectives of these groups in the same order"
    if call["in_training"] and not any(row["in_training"] for row in rows):
        fix = "give every rank the same number of batches, or put DDP's training loop inside `with model.join():`"
    else:
        source = f"{words.who(odd)} included" if call["root"] not in odd else "its source included"
        fix = f"call {call['op']} on every rank of the group, {source}: "
        fix += "move it out of any branch that depends on the rank"
    slow = not standoff.differing and rows[0]["ending"] != "clean"
    return fix + (f"; if {words.who(odd)} only needed longer, raise the group's timeout" if slow else "")
