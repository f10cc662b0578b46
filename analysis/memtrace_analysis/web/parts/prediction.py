"""The curves of the what-if chart: a predicted step and the recorded one."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.questions import Answer
from memtrace_analysis.questions.answers.whatif import changes_in, with_batch
from memtrace_analysis.whatif.changes import NO_CHANGES
from memtrace_analysis.whatif.history import History
from memtrace_analysis.whatif.predictor import Predictor, devices_of
from memtrace_analysis.whatif.replay import Level


def curves(database: Database, answer: Answer, points: int) -> dict[str, Any] | None:
    """For the fullest GPU of a `whatif` answer, or one that does not fit, in the step that has the predicted peak.

    A change keeps each event's position in the order of the recording, so that is the axis that the two share.
    """
    last_rows = {(row["process_id"], row["device"]): row for row in answer.rows.to_pylist()}  # with all the changes
    known = [(key, row) for key, row in last_rows.items() if row["peak_allocated_bytes"] is not None]
    if not known:
        return None
    key, row = max(known, key=lambda each: (each[1]["fits"] is False, each[1]["peak_allocated_bytes"]))
    (device,) = (each for each in devices_of(database) if (each["process_id"], each["device"]) == key)
    filters = answer.question.filters
    predictor, changes = Predictor(database, device), changes_in(filters)
    if "largest_batch" in filters:  # the search has been done
        filters = {name: filters[name] for name in filters.keys() - {"largest_batch"}}
        changes = replace(changes, batch_size=row["batch_size"])
    recorded, predicted = predictor.levels(NO_CHANGES), predictor.levels(with_batch(predictor, changes, filters))
    step, start, end = _step_at(predictor.history, max(predicted, key=lambda level: level.allocated).time)
    end = min(end, max(recorded[-1].time, predicted[-1].time) + 1)
    return {
        "title": f"step {step} on {row['device']}" + ("" if row["rank"] is None else f" of rank {row['rank']}"),
        "capacity": row["capacity_bytes"],
        "available": row["room_bytes"],
        "recorded": _thinned(recorded, start, end, points),
        "predicted": _thinned(predicted, start, end, points),
    }


def _step_at(history: History, time: float) -> tuple[int, float, float]:
    """Its number, its first allocation, and where the next one, or the events that were replayed, end it."""
    interval = next((each for each in history.intervals if time <= each.end_seq + 1), history.intervals[-1])
    blocks = [block for block in history.blocks if block.born > interval.start_seq] or history.blocks
    step = next((block for block in reversed(blocks) if block.born <= time), blocks[0]).step
    start = min(time, next(block.born for block in blocks if block.step == step))
    later = next((block.born for block in blocks if block.step > step and block.born > time), float("inf"))
    return step, start, min(later, max(interval.end_seq, time) + 1)


def _thinned(levels: Sequence[Level], start: float, end: float, points: int) -> dict[str, list[float]]:
    """The highest level in each of `points` intervals. One with no event keeps the level before it."""
    times = [level.time for level in levels]
    cuts = [bisect.bisect_left(times, start + (end - start) * point / points) for point in range(points)]
    cuts.append(bisect.bisect_left(times, end))
    groups = [levels[a:b] or levels[max(a - 1, 0) : a] for a, b in itertools.pairwise(cuts)]
    return {
        name: [max((getattr(level, name) for level in group), default=0) for group in groups]
        for name in ("allocated", "reserved")
    }
