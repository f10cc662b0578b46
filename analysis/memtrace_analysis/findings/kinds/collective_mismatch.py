"""Ranks disagree on a call or on the order of two, or one never makes it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from memtrace_analysis.findings import Context, Evidence, Finding, Row, Subject
from memtrace_analysis.findings.kinds import _group_calls
from memtrace_analysis.findings.kinds import _mismatch_messages as messages
from memtrace_analysis.findings.kinds._group_calls import SLACK_NS, GroupCall
from memtrace_analysis.findings.mismatch import Mismatch, ReportedCall
from memtrace_analysis.text import words

_KIND = "collective_mismatch"


def find(context: Context) -> Iterator[Finding]:
    if not context.has("_raw_collectives"):
        return
    evidence = Evidence.query(context, _KIND)
    if context.database.workspace.notes.damaged_tables() & {"collectives", "collective_ends"}:
        context.unchecked[_KIND].append("a file of collectives is damaged")
        return
    members = (group.rows for group in evidence.grouped("sequence_id", "seq"))
    calls = [GroupCall.of(rows) for rows in members if any(row["op"] for row in rows)]
    swaps = Evidence.query(context, f"{_KIND}/order").grouped("swap_id") if context.has("_swapped_calls") else []
    if not calls and not swaps:
        return
    endings = Evidence.query(context, "killed/rank_endings", slack_ns=SLACK_NS).rows
    ranks = [row for row in endings if row["rank"] is not None]
    stuck = [call for call in calls if call.stuck]
    fatal = next((swap for swap in swaps if _stopped_at(swap.rows) and not _group_calls.has_crashed(ranks)), None)
    if fatal and not any(call.differing and call.row["start_ns"] < fatal.rows[0]["start_ns"] for call in stuck):
        yield _swapped(fatal, ranks)
    else:
        for alike, fields in _hangs(context, stuck, ranks):
            fields["details"] += messages.unseen_completion(alike[0].entered)
            narrowed = evidence.narrowed([call.row for call in alike], "sequence_id")
            yield _finding(narrowed, ranks, [each for call in alike for each in call.reported], **fields)
        if swaps and _all_completed(swaps[0].rows):
            yield _swapped(swaps[0], [])
    yield from _survived([call for call in calls if not call.stuck and not call.row["may_be_offset"]], evidence)


def _swapped(swap: Evidence, stopped: list[Row]) -> Finding:
    calls = [ReportedCall(*(row[name] for name in ReportedCall._fields)) for row in swap.rows]
    fields = messages.opposite_orders(swap.rows, bool(stopped), _all_completed(swap.rows))
    return _finding(swap, stopped, calls, is_about_order=True, **fields)


def _finding(
    evidence: Evidence, stopped: list[Row], calls: list[ReportedCall], is_about_order: bool = False, **fields: Any
) -> Finding:
    """`stopped` has every rank if the job stopped at the call, since a hang takes the whole job with it."""
    start_ns = fields.setdefault("seen_ns", evidence.rows[0]["start_ns"])
    finding = evidence.finding(
        severity="error" if stopped else "warning",
        question="collectives",
        failed_ns=start_ns if stopped else None,
        subjects=[Subject(row["process_id"]) for row in stopped],
        **fields,
    )
    return Mismatch(**vars(finding), calls=calls, is_about_order=is_about_order)


def _hangs(
    context: Context, stuck: list[GroupCall], ranks: list[Row]
) -> Iterator[tuple[list[GroupCall], dict[str, Any]]]:
    """For each cause, the calls that hang because of it, and its description."""
    causes = _group_calls.first_causes(stuck)
    if stuck and not causes and _group_calls.is_deadlock(stuck, ranks):
        yield stuck, messages.deadlock(stuck) | {"is_about_order": True}
    hangs = [call for call in causes if _group_calls.is_hang(call, ranks)]
    for alike in _by_cause(hangs):
        first = alike[0]
        if _differs_in_arguments(first):
            yield alike, messages.different_arguments(first, len(alike) - 1)
        elif first.differing or first.absent:
            yield alike, messages.too_slow(first) or messages.never_called(alike)
        else:
            yield alike, messages.never_finished(first)
    if causes and not hangs and causes[0].row["ending"] == "running":
        context.notes.append(messages.still_waiting(causes[0]))


def _differs_in_arguments(call: GroupCall) -> bool:
    """One op from two lines is two calls, unless it has a source rank, which often has a line of its own."""
    if not call.differing:
        return False
    usual, other = call.row, call.differing[0]
    is_one_call = usual["path"] == other["path"] or usual["peer_rank"] is not None or not call.stuck
    return {usual["op"], other["op"]} == {"send", "recv"} or (usual["op"] == other["op"] and is_one_call)


def _by_cause(hangs: list[GroupCall]) -> list[list[GroupCall]]:
    """Groups that hang on one line have one cause, and a rank that is already part of one makes no second."""
    lines: dict[tuple[object, ...], list[GroupCall]] = defaultdict(list)
    involved: set[int] = set()
    for call in hangs:
        line = call.row["op"], call.row["file"], call.row["line"]
        odd = words.ranks_of(call.differing or call.absent or call.expected)
        if line in lines or not involved.issuperset(odd):
            lines[line].append(call)
            involved.update(odd, words.ranks_of(call.expected))
    return list(lines.values())


def _survived(calls: list[GroupCall], evidence: Evidence) -> Iterator[Finding]:
    """Different ops that both completed were matched in some other way, as on a group with two backends."""
    for call in calls:
        if _differs_in_arguments(call) and call.row["on_gpu"] == call.differing[0]["on_gpu"]:
            fields, outcome = messages.different_arguments(call), "The job went on with wrong data"
        elif not call.differing and {row["ending"] for row in call.absent} == {"clean"} == {call.row["ending"]}:
            fields, outcome = messages.never_called([call]), "The job finished anyway"
        else:
            continue
        fields["details"] = [f"{outcome}, and may hang in another run.", messages.position(call.row)]
        yield _finding(evidence.narrowed([call.row], "sequence_id"), [], call.reported, **fields)
        return


def _stopped_at(rows: list[Row]) -> bool:
    """Whether the ranks got no further than these calls, and waited."""
    ended = [row | {"outcome": "enqueued"} if row["is_last"] and row["outcome"] == "completed" else row for row in rows]
    return (
        any(row["timed_out"] or (row["idle_ns"] or 0) >= SLACK_NS for row in rows)
        and words.ranks_of(row for row in ended if _group_calls.is_stuck(row)) == words.ranks_of(rows)
        and not (_all_completed(rows) and all(row["reported"] != "signal SIGABRT" for row in rows))
    )


def _all_completed(rows: list[Row]) -> bool:
    return all(row["outcome"] == "completed" or row["ending"] == "clean" for row in rows)
