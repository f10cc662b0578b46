"""An OOM shows only part of a step. What the whole step needs decides whether fragmentation was the cause."""

import contextlib
import math
from collections.abc import Iterable

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings.context import Context
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.units import count, format_size
from memtrace_analysis.whatif import advice
from memtrace_analysis.whatif.predictor import Predictor

_FRAGMENTED = """SELECT oom_id, process_id, device, site_id, file, line, outcome
FROM _oom_causes WHERE verdict = 'fragmented'
ORDER BY outcome = 'survived', process_id, oom_id DESC"""
_MAX_REPLAYS = 8
_CLEARLY_FITS = 0.9  # of the GPU


def not_fragmented(context: Context) -> list[int]:
    """The OOMs whose request would have fitted in the cache's free memory, but whose step is not known to."""
    groups = layout.grouped(context.database.rows(_FRAGMENTED), lambda row: (row["file"], row["line"], row["outcome"]))
    return [
        row["oom_id"]
        for number, rows in enumerate(groups.values())
        if number >= _MAX_REPLAYS or not _step_fits(context, rows[0])
        for row in rows
    ]


def settled(context: Context, ooms: Iterable[Row]) -> list[Row]:
    """Rows of `_oom_causes`, with their final verdicts."""
    rows = list(ooms)
    refuted = set(not_fragmented(context)) if any(row["verdict"] == "fragmented" for row in rows) else set()
    return [
        {**row, "verdict": "limit" if row["limit_bytes"] else "full", "was_cached": True}
        if row["oom_id"] in refuted
        else row
        for row in rows
    ]


def describe(predictor: Predictor) -> str | None:
    if not (known := facts(predictor)):
        return None
    step = predictor.whole_step
    sizes = f"{format_size(known['whole_step_bytes'])}, and {format_size(known['usable_bytes'])} is available"
    to_come = [f"{count(step.layers[1], 'layer')} after {step.layers[0]}"] if step.layers else []
    to_come += ["the optimizer's state"] * bool(step.pending.state_bytes)
    to_come += ["the gradients"] * bool(step.pending.gradient_bytes)
    if step.is_known or not to_come:
        return f"needs about {sizes}, if it goes on as an earlier one did"
    return f"needs at least {sizes}. Still to come were {words.listed(to_come)}"


def facts(predictor: Predictor) -> dict[str, int]:
    """What the whole step needs, if that is more than the failure shows."""
    with contextlib.suppress(MemtraceError):
        step, needed = predictor.whole_step, predictor.unchanged
        if needed.highest_allocated > 1.02 * predictor.recorded().highest_allocated and needed.capacity.usable:
            sizes = {"whole_step_bytes": needed.highest_allocated, "usable_bytes": needed.capacity.usable}
            return sizes | {"whole_step_is_known": step.is_known}
    return {}


def _step_fits(context: Context, oom: Row) -> bool:
    """A trace that cannot be replayed, as a snapshot with no history, shows nothing against it."""
    building = {row["site_id"] for row in context.database.rows(load("findings/oom/weight_sites"), **oom)}
    predictor = context.predictor_at(oom)
    if oom["site_id"] in building or (predictor and not predictor.whole_step.is_known):
        return False
    with contextlib.suppress(MemtraceError):
        if predictor:
            needed, setting = predictor.unchanged, advice.better_setting(predictor)
            has_room = needed.highest_allocated <= _CLEARLY_FITS * (needed.capacity.usable or math.inf)
            return has_room or bool(setting and setting.is_enough is not False)
    return True
