"""Tell a call that hung a job from one that the ranks are merely on their way to, or that a crash cut short."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from memtrace_analysis.findings import Row

SECOND = 10**9
SLACK_NS = 5 * SECOND // 2  # heartbeats are a second apart, and launchers take a moment to act
# In a job that was ended from outside, a rank that did nothing for this long while others waited was not coming.
# A barrier is the usual way to wait for slow work on purpose.
_PATIENCE_NS = 8 * SECOND
_BARRIER_PATIENCE_NS = 30 * SECOND
_CUT_SHORT = ("timeout", "lost_peer", "killed", "interrupted")


@dataclass(frozen=True)
class Standoff:
    """One call that the members of a group, or a sender and its receiver, should all make."""

    expected: list[Row]  # the members that made the call that most did
    differing: list[Row]  # those that made another
    absent: list[Row]  # those that made none, or made it only after another member's wait had timed out

    @classmethod
    def of(cls, members: list[Row]) -> Standoff:
        entered = [row for row in members if row["op"]]
        missing = [row for row in members if not row["op"]]
        if not members[0]["disagrees"]:
            too_late_ns = min((row["end_ns"] for row in entered if row["timed_out"]), default=float("inf"))
            late = [row for row in entered if row["start_ns"] > too_late_ns]
            return cls([row for row in entered if row["start_ns"] <= too_late_ns], [], missing + late)
        votes = Counter(map(_signature, entered))
        # In a tie: a rank that skips a call goes on to later ones, and a source does not see why it should call.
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
    def call(self) -> Row:
        return self.expected[0]

    @property
    def entered(self) -> list[Row]:
        return [*self.expected, *self.differing]

    @property
    def stuck(self) -> list[Row]:
        return [row for row in self.entered if is_stuck(row)]

    @property
    def awaited(self) -> list[Row]:
        """The members that hold the others up: they are absent, or their GPU has yet to finish an earlier call."""
        return self.absent or [row for row in self.entered if row["is_behind"]]

    @property
    def timed_out(self) -> bool:
        return any(row["timed_out"] or row["ending"] == "timeout" for row in self.stuck)

    @property
    def waited_ns(self) -> int:
        return max((row["waited_ns"] for row in self.stuck), default=0)

    @property
    def patience_ns(self) -> int:
        return _BARRIER_PATIENCE_NS if "barrier" in self.call["op"] else _PATIENCE_NS


def _signature(row: Row) -> tuple[object, ...]:
    return row["manner"], row["dtype"], row["agreed_elements"]


def is_stuck(row: Row) -> bool:
    if row["outcome"] in ("completed", "failed"):
        return bool(row["outcome"] == "failed")
    if row["ending"] != "running":
        return row["ending"] in _CUT_SHORT
    return bool((row["waited_ns"] if row["outcome"] is None else row["idle_ns"] or 0) >= SLACK_NS)


def first_causes(standoffs: list[Standoff]) -> list[Standoff]:
    """Without those in which ranks only wait for ranks that wait elsewhere. If all do, none is left: a deadlock."""
    if disagreements := [standoff for standoff in standoffs if standoff.differing]:
        return disagreements
    waiting = {row["rank"] for standoff in standoffs for row in standoff.stuck}
    free = [[row for row in standoff.absent if row["op"] or row["rank"] not in waiting] for standoff in standoffs]
    pairs = [(standoff, rows) for standoff, rows in zip(standoffs, free, strict=True) if rows]
    return (
        [standoff for standoff, rows in pairs if rows == standoff.absent]
        or [replace(standoff, absent=rows) for standoff, rows in pairs]
        or [standoff for standoff in standoffs if not standoff.awaited]
    )


def is_hang(standoff: Standoff, ranks: list[Row]) -> bool:
    """`ranks` says how every rank of the job ended."""
    if standoff.differing:  # unless it is a failing rank's clean-up
        return not any(row["ending"] == "raised" and "barrier" in row["op"] for row in standoff.entered)
    if has_crashed(ranks):
        return False
    if standoff.absent:
        return all(_is_not_coming(row, standoff, ranks) for row in standoff.absent)
    return standoff.timed_out and not any(_died_first(row, standoff) for row in standoff.entered)


def is_deadlock(standoffs: list[Standoff], ranks: list[Row]) -> bool:
    """Of standoffs in which every awaited rank is itself waiting."""
    if has_crashed(ranks) or any(_died_first(row, each) for each in standoffs for row in each.awaited):
        return False
    is_still = all((row["idle_ns"] or 0) >= _PATIENCE_NS - SLACK_NS for each in standoffs for row in each.stuck)
    return is_still or any(standoff.timed_out for standoff in standoffs)


def has_crashed(ranks: list[Row]) -> bool:
    return any(row["ending"] == "raised" or row["oom_killed"] for row in ranks)


def _wait_ended_ns(standoff: Standoff) -> int:
    gave_up = [row for row in standoff.stuck if row["timed_out"]]
    return int(min(row["start_ns"] + row["waited_ns"] for row in gave_up or standoff.stuck))


def _died_first(member: Row, standoff: Standoff) -> bool:
    if member["ending"] != "killed":
        return False
    was_aborted = member["reported"] == "signal SIGABRT" and member["op"]  # by NCCL's watchdog
    return bool(member["is_blamed"] and not was_aborted) or member["last_seen_ns"] < _wait_ended_ns(standoff) - SLACK_NS


def _is_not_coming(absent: Row, standoff: Standoff, ranks: list[Row]) -> bool:
    gave_up = [row for row in standoff.stuck if row["outcome"] == "failed" or row["ending"] in ("timeout", "lost_peer")]
    if absent["ending"] == "clean":
        return bool(gave_up) or standoff.waited_ns >= SLACK_NS
    if absent["op"]:
        return True
    if _died_first(absent, standoff):
        return False
    # A timeout that was caught leaves no message, but a peer that is still there cannot have been lost.
    outlived = absent["ending"] == "running" or absent["last_seen_ns"] > _wait_ended_ns(standoff) + SLACK_NS
    if gave_up and (outlived or any(row["ending"] == "timeout" for row in ranks)):
        return True
    # Nothing tells a rank that is slow from one that will never come, until the job is over.
    if absent["ending"] == "running" or standoff.waited_ns < standoff.patience_ns:
        return False
    went_on = (absent["steps"] or 0) > max(row["steps"] or 0 for row in standoff.stuck) + 1
    aborted = any(row["reported"] == "signal SIGABRT" for row in standoff.stuck)
    busy = any(row["ending"] != "clean" and (row["idle_ns"] or 0) < standoff.patience_ns - SLACK_NS for row in ranks)
    return went_on or aborted or not busy
