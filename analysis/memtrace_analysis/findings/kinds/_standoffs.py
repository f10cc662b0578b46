"""Tell a collective that hung a job from one that the ranks are merely on their way to, or that a crash cut short."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from memtrace_analysis.findings import Row

SECOND = 10**9
SLACK_NS = 5 * SECOND // 2  # heartbeats are a second apart, and launchers take a moment to act
# A rank that does nothing for this long while others wait is taken not to be coming. A barrier is the usual way
# to wait for slow work on purpose.
_PATIENCE_NS = 8 * SECOND
_BARRIER_PATIENCE_NS = 30 * SECOND
_CUT_SHORT = ("timeout", "lost_peer", "killed", "interrupted")


@dataclass
class Standoff:
    """One group's first unmatched collective."""

    expected: list[Row]  # the members that made the call that most did
    differing: list[Row]  # those that made another
    absent: list[Row]  # those that made none

    @classmethod
    def of(cls, members: list[Row]) -> Standoff:
        entered = [row for row in members if row["op"]]
        votes = Counter(row["signature"] for row in entered)
        # In a tie: a rank that skips a call goes on to later ones, and a source does not see why it should call.
        usual = min(
            entered,
            key=lambda row: (
                -votes[row["signature"]],
                not row["in_training"],
                "barrier" in row["op"],
                row["root"] in (None, row["rank"]),
                row["start_ns"],
            ),
        )
        expected = [row for row in entered if row["signature"] == usual["signature"]]
        differing = [row for row in entered if row["signature"] != usual["signature"]]
        return cls(expected, differing, [row for row in members if not row["op"]])

    @property
    def call(self) -> Row:
        return self.expected[0]

    @property
    def stuck(self) -> list[Row]:
        return [row for row in [*self.expected, *self.differing] if _is_stuck(row)]

    @property
    def waited_ns(self) -> int:
        return max((row["waited_ns"] for row in self.stuck), default=0)

    @property
    def patience_ns(self) -> int:
        return _BARRIER_PATIENCE_NS if "barrier" in self.call["op"] else _PATIENCE_NS


def _is_stuck(row: Row) -> bool:
    if row["outcome"] in ("completed", "failed"):
        return bool(row["outcome"] == "failed")
    return row["ending"] in _CUT_SHORT or (row["ending"] == "running" and (row["idle_ns"] or 0) >= SLACK_NS)


def first_causes(standoffs: list[Standoff]) -> list[Standoff]:
    """Without those in which ranks only wait for ranks that wait elsewhere. If all do, that is a deadlock."""
    if disagreements := [standoff for standoff in standoffs if standoff.differing]:
        return disagreements
    waiting = {row["rank"] for standoff in standoffs for row in standoff.stuck}
    free = [[row for row in standoff.absent if row["rank"] not in waiting] for standoff in standoffs]
    pairs = list(zip(standoffs, free, strict=True))
    return (
        [standoff for standoff, rows in pairs if rows == standoff.absent]
        or [Standoff(standoff.expected, [], rows) for standoff, rows in pairs if rows]
        or standoffs
    )


def is_hang(standoff: Standoff, ranks: list[Row]) -> bool:
    """`ranks` says how every rank of the job ended."""
    if standoff.differing:  # unless it is a failing rank's clean-up
        return not all(row["ending"] == "raised" and "barrier" in row["op"] for row in standoff.differing)
    if any(row["ending"] == "raised" or row["oom_killed"] for row in ranks):
        return False
    return all(_is_not_coming(row, standoff, ranks) for row in standoff.absent)


def _is_not_coming(absent: Row, standoff: Standoff, ranks: list[Row]) -> bool:
    gave_up = [row for row in standoff.stuck if row["outcome"] == "failed" or row["ending"] in ("timeout", "lost_peer")]
    if absent["ending"] == "clean":
        return bool(gave_up) or standoff.waited_ns >= SLACK_NS
    wait_ended_ns = min(row["start_ns"] + row["waited_ns"] for row in standoff.stuck)
    if absent["is_blamed"] or (absent["ending"] != "running" and absent["last_seen_ns"] < wait_ended_ns - SLACK_NS):
        return False  # its death came first
    # A timeout that was caught leaves no message, but a peer that is still there cannot have been lost.
    outlived = absent["ending"] == "running" or absent["last_seen_ns"] > wait_ended_ns + SLACK_NS
    if gave_up and (outlived or any(row["ending"] == "timeout" for row in ranks)):
        return True
    if standoff.waited_ns < standoff.patience_ns:
        return False
    went_on = (absent["steps"] or 0) > max(row["steps"] or 0 for row in standoff.stuck) + 1
    aborted = any(row["reported"] == "signal SIGABRT" for row in standoff.stuck)  # by NCCL's watchdog
    busy = any(row["ending"] != "clean" and (row["idle_ns"] or 0) < standoff.patience_ns - SLACK_NS for row in ranks)
    return went_on or aborted or not busy
