"""One call on the whole batch sets the peak of a job whose other work needs far less."""

from typing import NamedTuple

from memtrace_analysis.findings import Context, Evidence, Finding, Row, rule
from memtrace_analysis.text import words
from memtrace_analysis.whatif.changes.waste import one_sample_at_a_time

_LEAST_SAVING = 1 / 3  # of the peak; any call needs somewhat less in parts
_LEAST_AT_OOM = 0.1  # where the rest of the job has fitted
_LEAST_BYTES = 128 << 20  # less is not worth a slower call
_LARGE = f"_raw_forms WHERE device >= 0 AND requested_bytes >= {_LEAST_BYTES // 8}"  # or no call holds that much
_SMALL_PARTS = 100  # of the call's largest block; a workspace or a weight's copy does not have the batch's rows


class Split(NamedTuple):
    fix: str
    saves: int


def at_oom(context: Context, oom: Row) -> list[Split]:
    """The fix, if it applies, and the least that it saves."""
    rows = Evidence.query(context, "spike/one_call").rows if context.has(_LARGE) else []
    return [split for row in rows if row["oom_id"] == oom["oom_id"] and (split := _split(context, row))]


@rule("spike/one_call", "file", "line", "is_failure", only_if=[_LARGE])
def find(evidence: Evidence, worst: Row) -> Finding | None:
    if worst["is_failure"] or not (split := _split(evidence.context, worst)):
        return None
    return evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('need')} {evidence.amount('bytes')} for one call on the whole batch",
        details=[f"The peak is {evidence.size('peak_bytes')}. The job's other work needs far less."],
        labels={"Called at": words.where(worst["call"])},
        facts=evidence.facts("bytes peak_bytes", cause="one_call"),
        bytes=worst["bytes"],
        fix=split.fix,
        saves_bytes=split.saves,
        peak_bytes=worst["peak_bytes"],
        question=evidence.on_rank(f"top allocations on {worst['device']}"),
        explained_by=("leak", "gc_retained", "unused_graph", "mostly_unread", "redundant_copy"),
    )


def _split(context: Context, row: Row) -> Split | None:
    """The samples are the first dimension only if every large tensor of the call has them there, and nowhere else."""
    if not (predictor := context.predictor(row["process_id"], row["device"])):
        return None
    history, sites = predictor.history, set(row["site_ids"])
    blocks = [block for block in history.blocks if block.site.site_id in sites and block.tensor and block.tensor.shape]
    largest = max(blocks, key=lambda block: block.requested, default=None)
    if largest is None:
        return None
    shapes = {b.tensor.shape for b in blocks if b.tensor and b.requested >= largest.requested / _SMALL_PARTS}
    samples = min(shape[0] for shape in shapes if shape)
    if samples < 2 or any(shape[0] % samples or shape[1:2] == (samples,) == shape[-1:] for shape in shapes if shape):
        return None
    peak = history.peak_bytes()
    saves = peak - one_sample_at_a_time(history, sites, samples).peak_bytes()
    if saves < max((_LEAST_AT_OOM if row["is_failure"] else _LEAST_SAVING) * peak, _LEAST_BYTES):
        return None
    called = f"`{row['module']}`" if row["module"] else "the model"
    fix = (
        f"at {words.where(row['call'])}, call {called} on slices of its batch of {samples:,}, down to one sample at a"
        " time, and concatenate the results; the batch size elsewhere can stay"
    )
    return Split(fix, saves)
