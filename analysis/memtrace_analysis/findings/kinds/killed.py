"""A process exited without closing its trace. Also notes the exception that ended a job, whatever it was."""

import re
from collections.abc import Iterator

from memtrace_analysis.findings import Context, Evidence, Finding, Row
from memtrace_analysis.findings.kinds._group_calls import SLACK_NS
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count

_NEARLY_FULL = 0.9
_LONGEST_MESSAGE = 160
_NATIVE_SOURCE = re.compile(r"^\[\S+:\d+\] ")  # as gloo begins its messages
_NOT_FAILURES = ("clean", "stopped", "running", "unknown")
_CRASHES = ("signal SIGSEGV", "signal SIGABRT", "signal SIGBUS", "signal SIGILL", "signal SIGFPE")


def find(context: Context) -> Iterator[Finding]:
    endings = Evidence.query(context, "killed/rank_endings", slack_ns=SLACK_NS).rows
    if all(row["ending"] in _NOT_FAILURES and not row["reported"] for row in endings):
        return
    if (evidence := Evidence.query(context, "killed", slack_ns=SLACK_NS)).rows:
        yield _finding(evidence, endings)
    else:
        context.notes.append(_first_failure(endings))


def _first_failure(ranks: list[Row]) -> str:
    order = ("raised", "clean", "unknown", "timeout", "interrupted", "lost_peer")
    failed = [row for row in ranks if row["ending"] in order and _has_failed(row)]
    if not failed:
        return "The ranks were ended by their parent process, which failed or was interrupted."
    first = min(failed, key=lambda row: (row["lost_child"], order.index(row["ending"])))
    if first["ending"] == "timeout" and not first["exit_type"]:
        aborted = [row for row in failed if row["ending"] == "timeout"]
        by_watchdog = any(row["reported"] == "signal SIGABRT" for row in aborted)
        how = ", and NCCL's watchdog aborted it" if by_watchdog else ""
        text = f"The job ended when a collective timed out on {words.whose(aborted)}{how}."
        return " ".join([text, *_ended_afterwards(ranks)])
    line = words.where({"file": first["exit_file"], "line": first["exit_line"]})
    message = _NATIVE_SOURCE.sub("", (first["exit_message"] or "").strip().partition("\n")[0])
    message = message[:_LONGEST_MESSAGE] + "..." if len(message) > _LONGEST_MESSAGE else message.rstrip(".") + "."
    keys = ("ending", "exit_type", "exit_line", "exit_file" if first["exit_type"] else "exit_status", "lost_child")
    alike = [row for row in failed if all(row[key] == first[key] for key in keys)]
    opening = f"The job ended with {first['exit_type'] or first['reported']} on {words.whose(alike)}"
    text = f"{opening}{f' at {line}' if line else ''}{'.' if message == '.' else f': {message}'}"
    # A rank that timed out was waiting for another, so the other did not end because of it.
    was_waiting = first["ending"] in ("timeout", "lost_peer")
    return " ".join([text, *(_ended_afterwards(ranks) if was_waiting else _consequences(ranks, alike))])


def _has_failed(row: Row) -> bool:
    """A signal from the launcher is no failure of the process that gets it."""
    return row["ending"] not in _NOT_FAILURES or bool(row["reported"] and not row["ended_by"])


def _ended_afterwards(ranks: list[Row]) -> Iterator[str]:
    if ended := [row for row in ranks if row["ended_by"] and not row["exit_type"] and row["ending"] != "timeout"]:
        yield f"Then {ended[0]['ended_by']} ended {words.whose(ended)}."


def _consequences(ranks: list[Row], causes: list[Row]) -> Iterator[str]:
    first = {row["process_id"] for row in causes}
    followed = (row for row in ranks if row["ending"] in ("killed", "lost_peer", "timeout"))
    if later := [row for row in followed if row["process_id"] not in first]:
        yield f"{words.subject(later)} ended as a consequence."


def _finding(evidence: Evidence, endings: list[Row]) -> Finding:
    rows, worst = evidence.rows, evidence.rows[0]
    victim = f"a DataLoader worker of {words.whose(rows)}" if worst["is_worker"] else words.whose(rows)
    several = len(rows) > 1 and not worst["is_worker"]
    if worst["oom_killed"]:
        title = f"the kernel's OOM killer ended {'at least one of ' if several else ''}{victim}"
    elif (worst["reported"] or "").startswith("exit code"):
        title = f"{victim} ended abruptly with {worst['reported']}, cause unknown"
    else:
        how = f" ({worst['reported']})" if worst["reported"] else ""
        title = f"{victim} {'were' if several else 'was'} killed{how}, cause unknown"
        copied = {process.process_id for process in evidence.context.run.processes if process.may_be_a_copy}
        if all(not row["reported"] and row["process_id"] in copied for row in rows):
            title += ", unless this trace was copied while the job ran"
    return evidence.finding(
        severity="error",
        title=words.capitalised(title),
        details=[*_circumstances(evidence, endings), *_consequences(endings, rows)],
        device="cpu" if worst["oom_killed"] else None,
        bytes=worst["host_bytes"] if worst["oom_killed"] else None,
        facts=evidence.facts("steps host_bytes last_used_bytes limit_bytes oom_killed reported"),
        fix=_fix(worst),
        question="host memory",
        failed_ns=min(row["last_seen_ns"] for row in rows),
        explained_by=[] if worst["oom_killed"] else ["collective_mismatch", "oom", "fragmentation", "shm_pressure"],
    )


def _circumstances(evidence: Evidence, endings: list[Row]) -> Iterator[str]:
    rows, worst = evidence.rows, evidence.rows[0]
    held = "" if worst["host_bytes"] is None else f", using {evidence.size('host_bytes')} of host RAM"
    yield f"{words.subject([worst])} was last seen after {count(worst['steps'] or 0, 'step')}{held}."
    if worst["last_used_bytes"] is not None and worst["limit_bytes"]:
        used, limit = evidence.size("last_used_bytes"), evidence.size("limit_bytes")
        yield f"Its host was using {used} of {limit} at the last sample."
    if worst["oom_killed"]:
        yield "The cgroup's count of OOM kills went up."
    elif worst["limit_bytes"] and (worst["last_used_bytes"] or 0) >= _NEARLY_FULL * worst["limit_bytes"]:
        yield "That is close to the limit, but no surviving process saw the cgroup record an OOM kill."
    if len(rows) > 1:
        yield "They ended too close together to tell which was first; a launcher ends all ranks when one dies."
    left = [row for row in endings if row["ending"] == "clean" and None not in (row["rank"], worst["rank"])]
    just_left = [row for row in left if abs(row["last_seen_ns"] - worst["last_seen_ns"]) <= SLACK_NS]
    if just_left and not worst["reported"] and not worst["oom_killed"]:
        yield f"{words.subject(just_left)} had just exited, perhaps with a status that made the launcher end the job."


def _fix(row: Row) -> str:
    if row["oom_killed"]:
        fewer = "fewer DataLoader workers" if row["is_worker"] else "fewer processes on each host"
        return f"use less host RAM (see the other findings), run {fewer}, or raise the job's memory limit"
    if row["reported"] in _CRASHES:
        return "native code crashed or aborted: read its stderr, and set PYTHONFAULTHANDLER=1 for its stack"
    if (row["reported"] or "").startswith("exit code"):
        return "read its stderr: os._exit or a native library ended it without Python's clean-up"
    return "look for the signal and its sender in the launcher's output, the scheduler's log and dmesg"
