"""Order an attempt's processes by how much a reader of the bug report needs them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.exports.bundle.thinning import Subject
from memtrace_analysis.readers.processes import Process

_RANKS_PER_FINDING = 2  # one finding can name hundreds, and must not crowd out the others
_FULLEST = "SELECT process_id FROM peaks ORDER BY gpu_id IS NULL, peak_allocated_bytes DESC, process_id LIMIT 1"
_FIRST_TO_FAIL = "SELECT process_id FROM ooms ORDER BY ts_ns, process_id LIMIT 1"


def ordered_subjects(database: Database, findings: Sequence[dict[str, Any]]) -> tuple[list[Subject], int]:
    """The subjects in order, and how many of the first are essential."""
    processes = database.run.processes
    by_rank = {process.rank: process for process in processes}
    named = [[by_rank[rank] for rank in finding.get("ranks") or [] if rank in by_rank] for finding in findings]
    failed = sorted((p for p in processes if p.exit_state in ("exception", "killed")), key=lambda p: p.last_seen_ns)
    leaders = [
        *(members[0] for members in named if members),
        *(processes[row["process_id"]] for sql in (_FIRST_TO_FAIL, _FULLEST) for row in database.rows(sql)),
        *failed[:1],
        *(process for members in named for process in members[:_RANKS_PER_FINDING]),
        *processes[:1],
    ]
    pollers = [
        max((p for p in processes if p.host == host), key=_nvml_bytes)
        for host in dict.fromkeys(p.host for p in leaders)
    ]
    ordered = dict.fromkeys([*leaders, *pollers, *(p for members in named for p in members), *failed, *processes])

    landmarks = defaultdict(list)
    for row in database.rows(load("exports/bundle/landmarks")):
        landmarks[row["process_id"]].append(row)
    times = [row["ts_ns"] for row in database.rows(load("exports/bundle/kept_samples"))]
    censuses = defaultdict(list)
    for row in database.rows(load("exports/bundle/kept_censuses")):
        censuses[row["process_id"]].append(row["census_id"])
    subjects = [
        Subject(p, database.run.attempt, landmarks[p.process_id], times, censuses[p.process_id]) for p in ordered
    ]
    return subjects, len(set(leaders))


def _nvml_bytes(process: Process) -> int:
    return sum(file.size for file in process.files.get("gpu_samples", []))
