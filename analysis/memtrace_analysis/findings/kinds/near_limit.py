"""A job fits with little to spare, and a replay shows how it could have more."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.findings.kinds._oom_fixes import as_options
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import advice

_HALF_FULL = """_peaks JOIN _gpus USING (gpu_id)
WHERE peak_bytes > total_bytes / 2 OR process_id IN (SELECT process_id FROM _raw_allocator_limits)"""
_UNMAPPED = "SELECT device, -min(bytes) AS bytes FROM gpu_ledger WHERE part = 'unmapped' GROUP BY ALL ORDER BY ALL"
_FAULTS = ("leak", "unused_graph", "gc_retained", "stale_checkpoint", "eval_mode", "unused_gradients")


def find(case: Case) -> Iterator[Finding]:
    if case.has("_summary_segment_events WHERE pool > 0"):
        for gpu in case.database.rows(_UNMAPPED):
            case.note(
                f"Up to {format_size(gpu['bytes'])} of a MemPool on {gpu['device']} was unmapped, as in vLLM's"
                " sleep mode. PyTorch's own figures, such as the peak, include it, but it is not counted against"
                " the GPU."
            )
    if not case.has(_HALF_FULL) or not (evidence := case.evidence("near_limit")).rows:
        return
    rows, worst = evidence.rows, evidence.rows[0]
    found: list[advice.Advice] = []
    predictor = case.predictor(worst["process_id"], worst["device"])
    if predictor is not None:
        with contextlib.suppress(MemtraceError):
            found += filter(None, [advice.better_setting(predictor)])
            found += advice.ways_to_shrink(predictor, len(case.database.run.ranks))
    if found:
        yield _sites.finding(
            rows,
            evidence.text,
            "peak_bytes",
            "peak memory",
            kind="near_limit",
            severity="info",
            title=f"{_sites.subject_and_verb(rows, 'comes', 'come')} close to running out of memory, with"
            f" {_sites.amount_on(rows, 'peak_bytes')}",
            details=[f"{_sites.quoted(rows)} has room for {format_size(worst['room_bytes'])}, cache included."],
            labelled=[("Peak at", _sites.made_by(worst))],
            explained_by=_FAULTS,
            **as_options(found),
        )
