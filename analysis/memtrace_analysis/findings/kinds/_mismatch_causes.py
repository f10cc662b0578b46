"""Why ranks made different calls, from the loops and branches around them: which call to blame, and the fix."""

from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.findings import Row
from memtrace_analysis.text import words

_SAME_BATCHES = "give every rank the same number of batches"
_JOIN = ", or put DDP's training loop inside `with model.join():`"
POINT_TO_POINT = {"send": "recv", "recv": "send"}  # and what each needs from the other rank


class Cause(NamedTuple):
    fix: str
    reason: str | None = None


def explain(callers: list[Row], others: list[Row], odd: list[Row]) -> tuple[list[Row], Cause]:
    """Whose call is to blame, and why.

    `callers` and `others` each made one call. `odd` are the others, or with none, the ranks that made no call.
    """
    sides = [(callers, others), (others, callers)] if others else [(callers, [])]
    for rule in (_ddp_alone, _rank_branch, _left_loop, _data_branch):
        for these, those in sides:
            if cause := rule(these, those, those or odd):
                return these, cause
    is_pair = callers[0]["op"] in POINT_TO_POINT
    advice = "check that both count the same batches" if is_pair else "move it out of code that only some ranks run"
    return callers, Cause(f"{_everywhere(callers[0], odd)}: {advice}")


def _everywhere(call: Row, odd: list[Row]) -> str:
    if call["op"] in POINT_TO_POINT:
        return f"have {words.whose(odd)} call a {POINT_TO_POINT[call['op']]} for every {call['op']}"
    included = "the source rank" if call["peer_rank"] in words.ranks_of(odd) else words.whose(odd)
    return f"call {call['op']} on every rank of the group, including {included}"


def _diverging_frames(call: Row, others: list[Row]) -> Iterator[tuple[Row, int]]:
    """The call's frames from where the two stacks differ, each with the other's line in that frame, or 0."""
    theirs, has_diverged = iter((others[0]["path"] if others else None) or ()), False
    for frame in call["path"] or ():
        other = None if has_diverged else next(theirs, None)
        line = other["line"] if other and other["function"] == frame["function"] else 0
        if line != frame["line"]:
            has_diverged = True
            yield frame, line


def _branches(call: Row, others: list[Row]) -> list[Row]:
    """Those that lead to the call, and that the other call is not in."""
    return [
        frame
        for frame, line in _diverging_frames(call, others)
        if frame["branch_line"] and not frame["branch_first_line"] <= line <= frame["branch_last_line"]
    ]


def _branch_on_rank(callers: list[Row], others: list[Row]) -> Row | None:
    """One whose condition tests the rank, and that no other rank has communicated from."""
    branches = _branches(callers[0], others)
    return next((each for each in branches if each["branch_names_rank"] and each["branch_ranks"] <= len(callers)), None)


def _at(frame: Row, line: str) -> str:
    return words.where({"file": frame["file"], "line": frame[line]})


def _only_they_call_it(callers: list[Row]) -> bool:
    return bool(callers[0]["path"]) and callers[0]["site_ranks"] <= len(callers)


def _ddp_alone(callers: list[Row], others: list[Row], odd: list[Row]) -> Cause | None:
    call = callers[0]
    first = _branch_on_rank(callers, others)
    if call["ddp_part"] != "forward" or not _only_they_call_it(callers) or not (call["step"] or first):
        return None
    first = first or next((frame for frame, _ in _diverging_frames(call, others) if others), call["path"][-1])
    reason = (
        f"Only {words.whose(callers)} ran DDP's forward from there, and that forward broadcasts the model's buffers."
    )
    fix = f"at {words.where(first)}, use model.module instead of the DDP wrapper, or run that code on every rank"
    return Cause(fix, reason)


def _rank_branch(callers: list[Row], others: list[Row], odd: list[Row]) -> Cause | None:
    call = callers[0]
    branch = _branch_on_rank(callers, others)
    if not branch or call["op"] in POINT_TO_POINT:  # those are always inside one
        return None
    reason = f"The call is inside the branch at {_at(branch, 'branch_line')}, whose condition tests the rank."
    return Cause(f"{_everywhere(call, odd)}: move it out of that branch", reason)


def _left_loop(callers: list[Row], others: list[Row], odd: list[Row]) -> Cause | None:
    call = callers[0]
    frames = list(_diverging_frames(call, others))
    loops = [f for f, line in frames if f["loop_line"] and not f["loop_line"] <= line <= f["loop_last_line"]]
    is_pair, is_ddp = call["op"] in POINT_TO_POINT, call["ddp_part"] is not None
    if not others and odd[0]["ending"] != "clean":  # it may be anywhere
        fix = f"if {words.whose(odd)} ran out of batches, {_SAME_BATCHES}{_JOIN}"
        return Cause(fix) if is_ddp else None
    if is_pair or (_only_they_call_it(callers) and call["seq"] > 0 and not is_ddp):
        return None
    # The loop that is left may be a library's, which shows only in that the other rank is in none of the user's.
    if not loops and (not is_ddp or (others and _branches(others[0], callers))):
        return None
    if not is_ddp and any(_can_vary(frame, call, len(callers)) for frame in _branches(call, others)):
        return None
    reason = f"{words.subject(odd)} had left the loop at {_at(loops[0], 'loop_line')}." if loops else None
    return Cause(_SAME_BATCHES + _JOIN if is_ddp else _SAME_BATCHES, reason)


def _can_vary(branch: Row, call: Row, callers: int) -> bool:
    """A branch that every rank has taken, and that is inside no loop, is a configuration option."""
    outer = call["path"][: call["path"].index(branch)]
    is_repeated = any(frame["loop_line"] for frame in outer) or 0 < (branch["loop_line"] or 0) < branch["branch_line"]
    return is_repeated or branch["branch_ranks"] <= callers


def _data_branch(callers: list[Row], others: list[Row], odd: list[Row]) -> Cause | None:
    call = callers[0]
    branches = [frame for frame in _branches(call, others) if _can_vary(frame, call, len(callers))]
    if call["op"] in POINT_TO_POINT:
        branches = [frame for frame in branches if not frame["branch_names_rank"]]
    is_rarer = not others or not _branches(others[0], callers) or call["site_ranks"] <= others[0]["site_ranks"]
    if not branches or not is_rarer:
        return None
    reason = f"The call is inside the branch at {_at(branches[-1], 'branch_line')}."
    fix = "move it out of that branch, or have the ranks agree on the condition first, such as by all-reducing a flag"
    return Cause(f"{_everywhere(call, odd)}: {fix}", reason)
