"""The words for a call at which a job stopped."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from memtrace_analysis.findings import Row
from memtrace_analysis.findings.kinds import _partings
from memtrace_analysis.findings.kinds._standoffs import SLACK_NS, Standoff
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_duration, format_size

SAME_ORDER = "have every rank call the collectives of these groups in the same order"
_BATCH_THEM = "put the sends and receives in one batch_isend_irecv, or have every other rank receive first"
_MOST_WAITS = 4


def named(call: Row) -> str:
    peer = {"send": " to rank {}", "recv": " from rank {}"}.get(call["op"], "").format(call.get("peer_rank"))
    return f"the {call['op']}{peer}" + (f" at {words.where(call)}" if call["file"] else "")


def _awaited(call: Row) -> str:
    """The call that the others need to make."""
    if call["op"] not in ("send", "recv"):
        return named(call)
    place = f" at {words.where(call)}" if call["file"] else ""
    return f"the {_partings.partner_of(call)} for rank {call['rank']}'s {call['op']}{place}"


def group_of(call: Row) -> str:
    if call["description"] == "default_pg":
        return "the default group"
    return f"group {call['group_name']}" + (
        "" if call["description"] in (None, "undefined") else f" ({call['description']})"
    )


def subject(rows: list[Row]) -> str:
    return words.capitalised(words.whose(rows))


def about(call: Row, rows: list[Row], **fields: Any) -> dict[str, Any]:
    """The fields of a Finding that blames `call`, and the ranks of `rows`."""
    return {name: call[name] for name in ("bytes", "file", "line")} | {"ranks": words.ranks_of(rows)} | fields


def waiting(rows: list[Row], place: str = "it") -> str:
    waited = format_duration(max(row["waited_ns"] for row in rows))
    if any(row["ending"] == "running" and row["outcome"] != "failed" for row in rows):
        return f"{subject(rows)} {words.either(words.actors(rows), 'has', 'have')} waited {waited} so far in {place}"
    if any(row["timed_out"] and row["on_gpu"] for row in rows):
        return f"{subject(rows)} waited in {place} for {waited}, until NCCL's watchdog gave up on it"
    outcome = "timed out" if any(row["ending"] == "timeout" or row["timed_out"] for row in rows) else "ended"
    return f"{subject(rows)} waited in {place} for {waited}, until the job {outcome}"


def position(call: Row, more: int = 0) -> str:
    kind = "message" if call["op"] in ("send", "recv") else "collective"
    text = f"It is {kind} {call['seq']:,} {'between them in' if kind == 'message' else 'of'} {group_of(call)}"
    return f"{text}, counting from 0" + (
        f", and {count(more, 'more group')} stopped on the same line." if more else "."
    )


def blindness(rows: list[Row]) -> list[str]:
    is_blind = any(row["on_gpu"] and row["outcome"] == "enqueued" for row in rows)
    return ["The trace does not show which calls the GPUs completed, only which were made."] * is_blind


def different_arguments(standoff: Standoff) -> dict[str, Any]:
    call, other = standoff.call, standoff.differing[0]
    theirs, ours = _arguments(other, call), _arguments(call, other)
    rest = "the others" if len(standoff.expected) > 1 else words.whose(standoff.expected)
    verb = "" if call["op"] == other["op"] else f" {named(call)}"
    is_tie = len(standoff.differing) == len(standoff.expected)
    return about(
        other,
        standoff.entered if is_tie else standoff.differing,
        title=f"{subject(standoff.differing)} called {named(other)} with {theirs}, and {rest}{verb} with {ours}",
        fix="give that call the same size of tensor, dtype, kind of device and source on every rank",
    )


def _arguments(call: Row, other: Row) -> str:
    text = f"{format_size(call['bytes'])} of {call['dtype']}" if call["dtype"] else format_size(call["bytes"])
    if call["op"] == "all_gather" and call["bytes"] == other["bytes"] and call["dtype"] == other["dtype"]:
        text += f" for an output of {count(call['agreed_elements'] or 0, 'element')}"
    if call["on_gpu"] != other["on_gpu"]:
        text += " on a GPU" if call["on_gpu"] else " on the CPU"
    return text + (
        f" and root {call['peer_rank']}" if call["op"] == other["op"] and call["peer_rank"] is not None else ""
    )


def never_called(alike: list[Standoff]) -> dict[str, Any]:
    first = alike[0]
    odd = [row for standoff in alike for row in standoff.differing or standoff.absent]
    others = [row for row in first.differing if row["op"] == first.differing[0]["op"]]
    parting = _partings.explain(first.expected, others, odd)
    call, odd = parting.callers[0], odd if parting.callers is first.expected else parting.others
    callers = [row for standoff in alike for row in standoff.expected] if not others else parting.callers
    may_be_slow = not others and odd[0]["ending"] != "clean"
    return about(
        call,
        [*odd, *(callers if len(others) == len(first.expected) else ())],
        title=f"{subject(odd)} never called {_awaited(call)}",
        details=[
            f"{waiting(callers)}.",
            _instead(odd, first),
            *filter(None, [parting.reason]),
            position(call, len(alike) - 1),
        ],
        fix=parting.fix + f"; if {words.whose(odd)} only needed longer, raise the group's timeout" * may_be_slow,
    )


def _instead(odd: list[Row], standoff: Standoff) -> str:
    row, who = odd[0], subject(odd[:1])
    if row["op"]:
        return f"{who} went on to {named(row)} instead."
    if row["ending"] == "clean":
        return f"{who} exited after {count(row['steps'] or 0, 'step')}."
    if _was_busy(row, standoff):
        return f"{who} was still at work on something else."
    return f"{who} was alive, but neither allocated nor communicated."


def _was_busy(row: Row, standoff: Standoff) -> bool:
    """In the later half of the wait."""
    if row["idle_ns"] is None:
        return False
    return bool(
        row["last_seen_ns"] - row["idle_ns"] > standoff.call["start_ns"] + max(standoff.waited_ns / 2, SLACK_NS)
    )


def too_slow(standoff: Standoff) -> dict[str, Any] | None:
    """The awaited ranks came after the timeout, or were still busy within the same step."""
    call, late = standoff.call, standoff.absent
    if standoff.differing or not late or not standoff.timed_out:
        return None
    if all(row["op"] for row in late):
        what = f"reached {named(late[0])} {format_duration(late[0]['start_ns'] - call['start_ns'])} after the others"
    elif all(
        row["ending"] != "clean" and _was_busy(row, standoff) and (row["steps"] or 0) <= (call["step"] or 0)
        for row in late
    ):
        what = f"had yet to reach {_awaited(call)}, and {words.either(words.actors(late), 'was', 'were')} still at work"
    else:
        return None
    return about(
        call,
        late,
        title=f"The wait for {words.whose(late)} timed out: {words.either(words.actors(late), 'it', 'they')} {what}",
        details=[f"{waiting(standoff.stuck)}.", position(call)],
        fix="raise the group's timeout, or spread the work that only some ranks do, such as evaluation or saving"
        + "; if it was never going to make that call, it has to" * (not late[0]["op"]),
    )


def never_finished(standoff: Standoff) -> dict[str, Any]:
    call, unseen = standoff.call, standoff.call["channel_size"] - len(standoff.entered)
    details = [f"{waiting(standoff.stuck)}.", position(call)]
    if unseen:
        details.append(f"The trace lacks the calls of {count(unseen, 'other member')}, where the cause may be.")
        fix = "record every rank, and put all the nodes' directories together"
    elif call["op"] == "all_to_all" and any(row["agreed_elements"] is None for row in standoff.entered):
        details.append("Every member made the call in time. Its split sizes were not recorded, and may disagree.")
        fix = (
            "check that what each rank sends to another is what that one expects, by exchanging the sizes first;"
            " if it is, run again with NCCL_DEBUG=WARN"
        )
    else:
        details.append("Every member made the same call in time, so the cause is likely below PyTorch.")
        fix = "run again with NCCL_DEBUG=WARN, and look for a network fault, an Xid in dmesg or an endless kernel"
    return about(call, standoff.stuck, title=f"{words.capitalised(named(call))} timed out", details=details, fix=fix)


def deadlock(standoffs: list[Standoff]) -> dict[str, Any]:
    waits = [(each, [row for row in each.stuck if not row["is_behind"]]) for each in standoffs]
    waits.sort(key=lambda wait: words.ranks_of(wait[1]))
    waits = [(standoff, rows) for standoff, rows in waits if rows] or [(standoffs[0], standoffs[0].stuck)]
    everyone, call = [row for _, rows in waits for row in rows], waits[0][1][0]
    groups = words.listed(group_of(rows[0]) for _, rows in waits)
    return about(
        call,
        everyone,
        title=f"{subject(everyone)} wait for each other, in calls on {groups} that they make in different orders",
        details=[*_waits(waits[:_MOST_WAITS]), f"{waiting(everyone, 'them')}."],
        fix=_BATCH_THEM if all(row["op"] in ("send", "recv") for row in everyone) else SAME_ORDER,
    )


def _waits(waits: list[tuple[Standoff, list[Row]]]) -> Iterator[str]:
    for standoff, rows in waits:
        verb = words.either(words.actors(rows), "waits", "wait")
        yield f"{subject(rows)} {verb} for {words.whose(standoff.awaited)} in {named(rows[0])}, on {group_of(rows[0])}."
