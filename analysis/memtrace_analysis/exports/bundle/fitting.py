"""Choose how much of each process a bundle of a given size can hold, and write that."""

from __future__ import annotations

import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.caveats import name_processes
from memtrace_analysis.exports.bundle import thinning
from memtrace_analysis.exports.bundle.staging import write_process_facts
from memtrace_analysis.exports.bundle.thinning import Subject
from memtrace_analysis.text import units

_MEMBER_BYTES = 200  # two zip headers with the name, and an entry in the manifest
_BYTES_PER_EVENT = 8  # a first guess
_TRIES = 4
# The least that a process can be given, from the most generous down.
_LOSSES = {
    thinning.FEWEST_EVENTS: "Events went, but for those that led to the peaks, the failures and the end",
    thinning.NO_EVENTS: "All events went, but not the blocks at the peaks and failures",
    thinning.MERGED_BLOCKS: "All events went, and the smaller blocks at the peaks and failures were merged by site",
    thinning.FACTS_ONLY: "Everything but identity and exit state went",
}


@dataclass
class Share:
    subject: Subject
    directory: Path
    events: int = 0  # or a lean level of thinning
    size: int = 0
    thinned: frozenset[str] = frozenset()

    def write(self, events: int) -> None:
        self.events = events
        self.thinned = frozenset(thinning.write_thinned(self.subject, self.directory, events))
        self.write_facts()
        self.size = sum(zipped_size(file.read_bytes()) for file in self.directory.iterdir())

    def write_facts(self, **extra: Any) -> None:
        """Ranks and attempts are stated outright, since the relatives that imply them may be left out."""
        process = self.subject.process
        derived = {"rank": process.rank, "attempt": process.attempt}
        truncated = {"truncated": sorted({*process.truncated, *self.thinned})} if self.thinned else {}
        write_process_facts(process, self.directory, process.facts | derived | truncated | extra)


def zipped_size(content: bytes) -> int:
    return len(zlib.compress(content)) + _MEMBER_BYTES


def fit(shares: Sequence[Share], budget: int, essential: int) -> list[Share]:
    """Write the leading `shares` that fit. The first `essential` of them give up detail before any of them goes."""
    for level in _LOSSES:
        kept: list[Share] = []
        used = 0
        for share in shares:
            share.write(level)
            if kept and used + share.size > budget:
                break
            kept.append(share)
            used += share.size
        # One process with its peak says more than several without.
        if used <= budget and (len(kept) >= min(essential, len(shares)) or level == thinning.MERGED_BLOCKS):
            break
    for share in shares[len(kept) :]:
        shutil.rmtree(share.directory, ignore_errors=True)
    # Those that need little go first, and leave the more for the rest.
    growing = [share for share in kept if share.thinned and share.events > thinning.NO_EVENTS]
    growing.sort(key=lambda share: share.subject.process.heartbeat.get("seq") or 0)
    for index, share in enumerate(growing):
        before = share.size
        _grow(share, before + (budget - used) // (len(growing) - index))
        used += share.size - before
    return kept


def _grow(share: Share, allowance: int) -> None:
    least, spare = share.size, allowance - share.size
    events, best = spare // _BYTES_PER_EVENT, thinning.FEWEST_EVENTS
    for _ in range(_TRIES):
        if events <= best:
            break
        share.write(events)
        if share.size <= allowance:
            best = events
            if not share.thinned or share.size - least > 0.6 * spare:
                break
        events = min(int(0.9 * events * spare / max(share.size - least, 1)), 8 * events)
    if share.events != best:
        share.write(best)


def what_went(kept: Sequence[Share], dropped: Sequence[Share]) -> list[str]:
    """Sentences about the processes of one attempt."""
    sentences = []
    for level, loss in _LOSSES.items():
        thinned = (share for share in kept if "events" in share.thinned)
        if members := [
            share.subject.process for share in thinned if min(share.events, thinning.FEWEST_EVENTS) == level
        ]:
            sentences.append(f"{loss} ({name_processes(members)}).")
    if tables := sorted({table for share in kept for table in share.thinned} - {"events", "heartbeats"}):
        sentences.append(f"Rows went from {', '.join(tables)}.")
    if dropped:
        processes = [share.subject.process for share in dropped]
        sentences.append(f"{units.count(len(processes), 'process')} went whole ({name_processes(processes)}).")
    return sentences
