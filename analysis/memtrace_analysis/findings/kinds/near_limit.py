"""A job fits with little to spare, and a replay shows how it could need less."""

from collections.abc import Iterable

from memtrace_analysis.findings import Context, Evidence, Finding, Row, rule
from memtrace_analysis.findings.finding import as_options
from memtrace_analysis.findings.kinds._oom_fixes import MAX_OPTIONS
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import advice

_HALF_FULL = """_peaks JOIN _gpus USING (gpu_id)
WHERE peak_bytes > total_bytes / 2 OR process_id IN (SELECT process_id FROM _raw_allocator_limits)"""
_CAUSES = (
    "leak", "unused_graph", "gc_retained", "stale_checkpoint", "eval_mode", "unused_gradients", "unused_at_peak",
    "mostly_unread", "redundant_copy",
)  # fmt: skip
_UNMAPPED = "SELECT device, -min(bytes) AS bytes FROM gpu_ledger WHERE part = 'unmapped' GROUP BY ALL ORDER BY ALL"


def find(context: Context) -> Iterable[Finding]:
    if context.has("_summary_segment_events WHERE pool > 0"):
        context.notes += (
            f"Up to {format_size(gpu['bytes'])} of a MemPool on {gpu['device']} was unmapped, as in vLLM's sleep mode."
            " PyTorch's own figures, such as the peak, include it, but it is not counted as GPU memory in use."
            for gpu in context.database.rows(_UNMAPPED)
        )
    return _near_limit(context)


@rule("near_limit", only_if=[_HALF_FULL])
def _near_limit(evidence: Evidence, worst: Row) -> Finding | None:
    predictor = evidence.context.predictor(worst["process_id"], worst["device"])
    if predictor is None:
        return None
    if not (options := advice.options(predictor)):
        return None
    return evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('come')} close to running out of memory, with"
        f" {evidence.amount('mapped_peak_bytes')}",
        details=[f"{evidence.it} can use at most {evidence.size('usable_bytes')}, including PyTorch's cache."],
        labels={"Peak at": words.call_site(worst)},
        facts=evidence.facts("mapped_peak_bytes usable_bytes"),
        bytes=worst["mapped_peak_bytes"],
        question=evidence.on_rank("peak memory"),
        explained_by=_CAUSES,
        **as_options(options[:MAX_OPTIONS]),
    )
