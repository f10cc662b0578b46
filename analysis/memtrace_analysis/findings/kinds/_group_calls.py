"""Tell a call that hung a job from one that the ranks are merely on their way to, or that a crash interrupted."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from memtrace_analysis.findings import Row
from memtrace_analysis.findings.mismatch import ReportedCall

SECOND = 10**9
SLACK_NS = 5 * SECOND // 2  # heartbeats are a second apart, and launchers take a moment to act
# In a job that was ended from outside, a rank that did nothing for this long while others waited has hung.
# A barrier is the usual way to wait for slow work on purpose.
_HANG_NS = 8 * SECOND
_BARRIER_HANG_NS = 30 * SECOND
_ENDED_EARLY = ("timeout", "lost_peer", "killed", "interrupted")


@dataclass(frozen=True)
class GroupCall:
    """One call that the members of a group, or a sender and its receiver, should all make."""

    expected: list[Row]  # the members that made the call that most did
    differing: list[Row]  # those that made another
    absent: list[Row]  # those that made none, or made it only after another member's wait had timed out

    @classmethod
    def of(cls, members: list[Row]) -> GroupCall:
        entered = [row for row in members if row["op"]]
        missing = [row for row in members if not row["op"]]
        if not members[0]["disagrees"]:
            too_late_ns = min((row["end_ns"] for row in entered if row["timed_out"]), default=float("inf"))
            late = [row for row in entered if row["start_ns"] > too_late_ns]
            return cls([row for row in entered if row["start_ns"] <= too_late_ns], [], missing + late)
        votes = Counter(map(_signature, entered))
        # In a tie: a rank that skips a call goes on to later ones, and a broadcast is most often skipped by its source.
        usual = min(
            entered,
            key=lambda row: (
                -votes[_signature(row)],
                "barrier" in row["op"],
                row["peer_rank"] in (None, row["rank"]),
                row["op"] == "recv",
                row["start_ns"],
            ),
        )
        expected = [row for row in entered if _signature(row) == _signature(usual)]
        return cls(expected, [row for row in entered if _signature(row) != _signature(usual)], missing)

    @property
    def row(self) -> Row:
        """That of the first member that made the expected call."""
        return self.expected[0]

    @property
    def entered(self) -> list[Row]:
        return [*self.expected, *self.differing]

    @property
    def reported(self) -> list[ReportedCall]:
        seq = None if self.row["op"] in ("send", "recv") else self.row["seq"]
        members = [*self.entered, *self.absent]
        return [ReportedCall(row["process_id"], row["call_id"], row["group_name"], seq) for row in members]

    @property
    def stuck(self) -> list[Row]:
        return [row for row in self.entered if is_stuck(row)]

    @property
    def awaited(self) -> list[Row]:
        """The members that the others wait for: they are absent, or their GPU has yet to finish an earlier call."""
        return self.absent or [row for row in self.entered if row["is_behind"]]

    @property
    def timed_out(self) -> bool:
        return any(row["timed_out"] or row["ending"] == "timeout" for row in self.stuck)

    @property
    def waited_ns(self) -> int:
        return max((row["waited_ns"] for row in self.stuck), default=0)

    @property
    def hang_ns(self) -> int:
        return _BARRIER_HANG_NS if "barrier" in self.row["op"] else _HANG_NS


def _signature(row: Row) -> tuple[object, ...]:
    return row["signature"], row["dtype"], row["agreed_elements"]


def is_stuck(row: Row) -> bool:
    if row["outcome"] in ("completed", "failed"):
        return bool(row["outcome"] == "failed")
    if row["ending"] != "running":
        return row["ending"] in _ENDED_EARLY
    return bool((row["waited_ns"] if row["outcome"] is None else row["idle_ns"] or 0) >= SLACK_NS)


def first_causes(calls: list[GroupCall]) -> list[GroupCall]:
    """Without those in which ranks only wait for ranks that wait elsewhere. If all do, none is left: a deadlock."""
    if disagreements := [call for call in calls if call.differing]:
        return disagreements
    waiting = {row["rank"] for call in calls for row in call.stuck}
    free = [[row for row in call.absent if row["op"] or row["rank"] not in waiting] for call in calls]
    pairs = [(call, rows) for call, rows in zip(calls, free, strict=True) if rows]
    return (
        [call for call, rows in pairs if rows == call.absent]
        or [replace(call, absent=rows) for call, rows in pairs]
        or [call for call in calls if not call.awaited]
    )


def is_hang(call: GroupCall, ranks: list[Row]) -> bool:
    """`ranks` says how every rank of the job ended."""
    if call.differing:  # unless it is a failing rank's clean-up
        return not any(row["ending"] == "raised" and "barrier" in row["op"] for row in call.entered)
    if has_crashed(ranks):
        return False
    if call.absent:
        return all(_will_never_call(row, call, ranks) for row in call.absent)
    return call.timed_out and not any(_died_first(row, call) for row in call.entered)


def is_deadlock(calls: list[GroupCall], ranks: list[Row]) -> bool:
    """For calls in which every awaited rank is itself waiting."""
    if has_crashed(ranks) or any(_died_first(row, each) for each in calls for row in each.awaited):
        return False
    is_idle = all((row["idle_ns"] or 0) >= _HANG_NS - SLACK_NS for each in calls for row in each.stuck)
    return is_idle or any(call.timed_out for call in calls)


def has_crashed(ranks: list[Row]) -> bool:
    return any(row["ending"] == "raised" or row["oom_killed"] for row in ranks)


def _wait_ended_ns(call: GroupCall) -> int:
    gave_up = [row for row in call.stuck if row["timed_out"]]
    return int(min(row["start_ns"] + row["waited_ns"] for row in gave_up or call.stuck))


def _died_first(member: Row, call: GroupCall) -> bool:
    if member["ending"] != "killed":
        return False
    was_aborted = member["reported"] == "signal SIGABRT" and member["op"]  # by NCCL's watchdog
    return bool(member["is_blamed"] and not was_aborted) or member["last_seen_ns"] < _wait_ended_ns(call) - SLACK_NS


def _will_never_call(absent: Row, call: GroupCall, ranks: list[Row]) -> bool:
    gave_up = [row for row in call.stuck if row["outcome"] == "failed" or row["ending"] in ("timeout", "lost_peer")]
    if absent["ending"] == "clean":
        return bool(gave_up) or call.waited_ns >= SLACK_NS
    if absent["op"]:
        return True
    if _died_first(absent, call):
        return False
    # A timeout that was caught leaves no message, but a peer that is still there cannot have been lost.
    outlived = absent["ending"] == "running" or absent["last_seen_ns"] > _wait_ended_ns(call) + SLACK_NS
    if gave_up and (outlived or any(row["ending"] == "timeout" for row in ranks)):
        return True
    # Nothing tells a rank that is slow from one that will never come, until the job is over.
    if absent["ending"] == "running" or call.waited_ns < call.hang_ns:
        return False
    went_on = (absent["steps"] or 0) > max(row["steps"] or 0 for row in call.stuck) + 1
    aborted = any(row["reported"] == "signal SIGABRT" for row in call.stuck)
    busy = any(row["ending"] != "clean" and (row["idle_ns"] or 0) < call.hang_ns - SLACK_NS for row in ranks)
    return went_on or aborted or not busy
