"""Describe a call at which a job stopped. Each function that takes a GroupCall gives fields of a Finding."""

from operator import itemgetter
from typing import Any

from memtrace_analysis.findings import Row, picked
from memtrace_analysis.findings.kinds._group_calls import SLACK_NS, GroupCall, is_stuck
from memtrace_analysis.findings.kinds._mismatch_causes import POINT_TO_POINT, explain
from memtrace_analysis.findings.mismatch import name_group
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_duration, format_size

_SAME_ORDER = "have every rank call the collectives of these groups in the same order"
_BATCH_THEM = "put the sends and receives in one batch_isend_irecv, or have every other rank receive first"
_ARGUMENTS = "bytes dtype agreed_elements peer_rank"
_MAX_WAITS = 4


def _at(row: Row) -> str:
    return f" at {words.where(row)}" if row["file"] else ""


def _named(row: Row) -> str:
    peer = {"send": " to rank {}", "recv": " from rank {}"}.get(row["op"], "").format(row.get("peer_rank"))
    return f"the {row['op']}{peer}{_at(row)}"


def _counterpart(row: Row) -> str:
    """The call that the others need to make."""
    if row["op"] in POINT_TO_POINT:
        return f"the {POINT_TO_POINT[row['op']]} for rank {row['rank']}'s {row['op']}{_at(row)}"
    return _named(row)


def _blaming(row: Row, ranks: list[Row], waiting: list[Row], facts: Row | None = None, **fields: Any) -> dict[str, Any]:
    waits = {"waiting_ranks": words.ranks_of(waiting), "waited_ns": _wait(waiting)["waited_ns"] if waiting else None}
    fields |= {"ranks": words.ranks_of(ranks), "facts": picked(row, "op seq group_name") | waits | (facts or {})}
    return picked(row, "bytes file line") | fields


def _wait(rows: list[Row]) -> Row:
    """The first timeout ends the wait. The other ranks may last much longer, until they are ended too."""
    timed_out = [row for row in rows if row["timed_out"]]
    return min(timed_out, key=itemgetter("end_ns")) if timed_out else max(rows, key=itemgetter("waited_ns"))


def _waited(rows: list[Row], call: str = "that call") -> str:
    wait = _wait(rows)
    who, waited, first = words.subject(rows), format_duration(wait["waited_ns"]), wait if wait["timed_out"] else None
    if not first and any(row["ending"] == "running" and row["outcome"] != "failed" for row in rows):
        return f"{who} {words.either(rows, 'has', 'have')} waited {waited} so far in {call}"
    if first and first["on_gpu"]:
        return f"{who} waited in {call} for {waited}, until NCCL's watchdog timed out"
    outcome = "timed out" if first or any(row["ending"] == "timeout" for row in rows) else "ended"
    return f"{who} waited in {call} for {waited}, until the job {outcome}"


def position(row: Row, more: int = 0) -> str:
    what = f"message {row['seq']:,} between them" if row["op"] in POINT_TO_POINT else f"collective {row['seq']:,}"
    others = f", and {count(more, 'more group')} stopped on the same line" if more else ""
    return f"That is {what} (counting from 0) on {name_group(row)}{others}."


def unseen_completion(rows: list[Row]) -> list[str]:
    if any(row["on_gpu"] and row["outcome"] == "enqueued" for row in rows):
        return ["The trace does not show which calls the GPUs completed, only which were made."]
    return []


def still_waiting(call: GroupCall) -> str:
    waits = _waited(call.stuck, _named(call.row))
    if not call.absent:
        return f"{waits}, which every recorded member has called."
    idle = min(row["idle_ns"] or 0 for row in call.absent)
    doing = f", but has not allocated or communicated for {format_duration(idle)}" if idle >= SLACK_NS else ""
    return f"{waits} for {words.whose(call.absent)}, which may still call it{doing}."


def different_arguments(call: GroupCall, more: int = 0) -> dict[str, Any]:
    usual, other = call.row, call.differing[0]
    rest = "the others" if len(call.expected) > 1 else words.whose(call.expected)
    if usual["op"] != other["op"]:
        rest += f" {_named(usual)}"
    return _blaming(
        other,
        call.entered if len(call.differing) == len(call.expected) else call.differing,
        call.stuck,
        picked(other, _ARGUMENTS) | {"expected": picked(usual, f"op {_ARGUMENTS}")},
        title=f"{words.subject(call.differing)} called {_named(other)} with {_arguments(other, usual)}, and {rest}"
        f" with {_arguments(usual, other)}",
        details=[f"{_waited(call.stuck)}.", position(usual, more)] if call.stuck else [],
        fix="give that call the same size of tensor, dtype, device type and source rank on every rank",
    )


def _arguments(row: Row, other: Row) -> str:
    text = f"{format_size(row['bytes'])} of {row['dtype']}" if row["dtype"] else format_size(row["bytes"])
    if row["op"] == "all_gather" and row["bytes"] == other["bytes"] and row["dtype"] == other["dtype"]:
        text += f" for an output of {count(row['agreed_elements'] or 0, 'element')}"
    if row["on_gpu"] != other["on_gpu"]:
        text += " on a GPU" if row["on_gpu"] else " on the CPU"
    if row["op"] == other["op"] and row["peer_rank"] is not None:
        text += f" and root {row['peer_rank']}"
    return text


def never_called(alike: list[GroupCall]) -> dict[str, Any]:
    """The ranks to blame are those that differ from the rest, whether they left a call out or made one more."""
    first = alike[0]
    odd = [row for call in alike for row in call.differing or call.absent]
    others = [row for row in first.differing if row["op"] == first.differing[0]["op"]]
    callers, (fix, reason) = explain(first.expected, others, odd)
    blamed, is_tie = callers[0], len(others) == len(first.expected)
    missing = first.expected if callers is others else odd
    title = f"{words.subject(missing)} never called {_counterpart(blamed)}"
    if callers is others and not is_tie:
        callers = odd = [row for row in odd if row["op"] == blamed["op"]]
        missing = [row for call in alike for row in call.expected]
        title = f"{words.subject(callers)} called {_named(blamed)}, which {words.whose(missing)} never called"
    if not others:
        callers = [row for call in alike for row in call.expected]
        if odd[0]["ending"] != "clean":
            fix += f"; if {words.whose(odd)} only needed more time, raise the process group's timeout"
    details = [_instead(missing, first), reason, position(blamed, len(alike) - 1)]
    if waiting := list(filter(is_stuck, callers)):
        details.insert(0, f"{_waited(waiting)}.")
    elif first.stuck:  # the call returned without the others, as a broadcast's does on its source
        details.insert(1, f"{_waited(first.stuck)}.")
    flagged = odd + first.expected if is_tie else odd
    return _blaming(blamed, flagged, waiting or first.stuck, title=title, details=list(filter(None, details)), fix=fix)


def _instead(rows: list[Row], call: GroupCall) -> str:
    """What the first of `rows` did, and those that did the same."""
    alike = [row for row in rows if _did(row, call, "was") == _did(rows[0], call, "was")]
    return f"{words.subject(alike)} {_did(rows[0], call, words.either(alike, 'was', 'were'))}."


def _did(row: Row, call: GroupCall, was: str) -> str:
    if row["op"]:
        return f"went on to {_named(row)} instead"
    if row["ending"] == "clean":
        return f"exited after {count(row['steps'] or 0, 'step')}"
    if _was_busy(row, call):
        return f"{was} still busy with something else"
    return f"{was} alive, but neither allocated memory nor communicated"


def _was_busy(row: Row, call: GroupCall) -> bool:
    """In the later half of the wait."""
    halfway_ns = call.row["start_ns"] + max(call.waited_ns / 2, SLACK_NS)
    return row["idle_ns"] is not None and row["last_seen_ns"] - row["idle_ns"] > halfway_ns


def too_slow(call: GroupCall) -> dict[str, Any] | None:
    """The awaited ranks came after the timeout, or were still busy within the same step."""
    usual, late = call.row, call.absent
    if call.differing or not late or not call.timed_out:
        return None
    fix = "raise the process group's timeout, or spread the work that only some ranks do, such as evaluation or saving"
    late_ns = None
    if all(row["op"] for row in late):
        late_ns = late[0]["start_ns"] - usual["start_ns"]
        what = f"reached {_named(late[0])}, but {format_duration(late_ns)} later than the others"
    elif all(
        row["ending"] != "clean" and _was_busy(row, call) and (row["steps"] or 0) <= (usual["step"] or 0)
        for row in late
    ):
        what = f"had not reached {_counterpart(usual)}, and {words.either(late, 'was', 'were')} still busy"
    else:
        return None
    return _blaming(
        usual,
        late,
        call.stuck,
        {"late_ns": late_ns},
        title=f"The wait for {words.whose(late)} timed out: {words.either(late, 'it', 'they')} {what}",
        details=[f"{_waited(call.stuck)}.", position(usual)],
        fix=fix if late[0]["op"] else f"{fix}; if that rank skips the call altogether, make it call it",
    )


def never_finished(call: GroupCall) -> dict[str, Any]:
    usual = call.row
    if unseen := usual["expected_members"] - len(call.entered):
        why = f"The trace lacks the calls of {count(unseen, 'other member')} of the group, where the cause may be."
        fix = "record every rank, and put all the nodes' trace directories together"
    elif usual["op"] == "all_to_all" and any(row["agreed_elements"] is None for row in call.entered):
        why = "Every rank of the group made the call in time. Its split sizes were not recorded, and may disagree."
        fix = (
            "check that what each rank sends to another is what that one expects, by exchanging the sizes first;"
            " if it is, run again with NCCL_DEBUG=WARN"
        )
    else:
        why = "Every rank of the group made the same call in time, so the cause is probably outside PyTorch."
        fix = "run again with NCCL_DEBUG=WARN, and look for a network fault, an Xid error in dmesg or a hung kernel"
    details = [f"{_waited(call.stuck)}.", position(usual), why]
    return _blaming(
        usual, call.stuck, call.stuck, title=f"{words.capitalised(_named(usual))} timed out", details=details, fix=fix
    )


def deadlock(calls: list[GroupCall]) -> dict[str, Any]:
    waits = [(call, rows) for call in calls if (rows := [row for row in call.stuck if not row["is_behind"]])]
    waits = sorted(waits, key=lambda wait: words.ranks_of(wait[1])) or [(calls[0], calls[0].stuck)]
    everyone = [row for _, rows in waits for row in rows]
    details = [
        f"{words.subject(rows)} {words.either(rows, 'waits', 'wait')} for {words.whose(call.awaited)} in"
        f" {_named(rows[0])}, on {name_group(rows[0])}."
        for call, rows in waits[:_MAX_WAITS]
    ]
    odd, usual = _opposite_sides(waits) or (everyone, [])
    who = f"{words.subject(odd)} and {words.whose(usual)}" if usual else words.subject(everyone)
    return _blaming(
        odd[0],
        odd,
        everyone,
        title=f"{who} are deadlocked: they make their calls on"
        f" {words.listed(name_group(rows[0]) for _, rows in waits)} in different orders",
        details=[*details, f"{_waited(everyone, 'those calls')}."],
        fix=_BATCH_THEM if all(row["op"] in POINT_TO_POINT for row in everyone) else _SAME_ORDER,
    )


def _opposite_sides(waits: list[tuple[GroupCall, list[Row]]]) -> tuple[list[Row], list[Row]] | None:
    """The fewer ranks and the rest, if there are two sides and each waits for all of the other."""
    if len(waits) != 2:
        return None
    (first, odd), (second, usual) = sorted(waits, key=lambda wait: len(wait[1]))
    is_mutual = [words.ranks_of(call.awaited) for call in (first, second)] == list(map(words.ranks_of, (usual, odd)))
    return (odd, usual) if is_mutual and len(odd) < len(usual) else None


def opposite_orders(rows: list[Row], stopped: bool, completed: bool) -> dict[str, Any]:
    """`rows` has two for each rank, in the order of its calls."""
    firsts, seconds = rows[::2], rows[1::2]
    sides = [[row for row in firsts if row["group_name"] == each["group_name"]] for each in rows[:2]]
    usual, odd = sorted(sides, key=len, reverse=True)
    details = []
    for side in (usual, odd):
        first, second = (f"{_named(row)} on {name_group(row)}" for row in (side[0], seconds[firsts.index(side[0])]))
        details.append(f"{words.subject(side)} called {first}, and then {second}.")
    if stopped and not completed:
        details += [f"{_waited(rows, 'those calls')}.", *unseen_completion(rows)]
    else:
        details.append("The calls completed this time, but NCCL can deadlock when the order differs.")
        if stopped:
            details.append("The ranks made no further calls, and were aborted.")
    return _blaming(
        odd[0],
        firsts if len(odd) == len(usual) else odd,
        rows if stopped and not completed else [],
        title=f"{words.subject(odd)} and {words.whose(usual)} use {name_group(rows[0])} and"
        f" {name_group(rows[1])} in opposite orders",
        details=details,
        fix=_SAME_ORDER,
        seen_ns=odd[0]["start_ns"],
    )
