"""Something brief sets the peak."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.findings.kinds._oom_particulars import CAST_FIRST
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures

# For each cause, the most telling first: what it is, why, and the cure.
_CAUSES = {
    "pipeline": (
        "the outputs of every micro-batch",
        "The last stage keeps them until the step ends, and then joins them in a copy.",
        "pass return_outputs=False to the schedule's step() if only the losses are needed",
    ),
    "loading": (
        "weights in a dtype that they did not keep",
        "They were moved to the device and only then cast, before the model first ran.",
        CAST_FIRST,
    ),
    "autotuning": (
        "a convolution's workspace",
        "cuDNN's benchmark mode tries its algorithms on each new input shape, and later calls take far less.",
        "set torch.backends.cudnn.benchmark = False, at some cost in speed",
    ),
    "upcast": (
        "a copy in a wider dtype",
        "It is twice the size of a tensor that was live beside it.",
        "select the part that is needed before casting it, or cast it in chunks",
    ),
    "optimizer": (
        "the optimizer's temporaries",
        "Its foreach implementation makes them for all parameters at once.",
        "pass foreach=False to the optimizer, or fused=True where it has that",
    ),
    "short_lived": (
        "short-lived tensors",
        "They are far larger than any other block that was live.",
        "compute this in chunks, in place, or with a fused operator that needs no large intermediate",
    ),
    "step": (
        "one unusual step",
        "Look for a long batch, an evaluation or a checkpoint there.",
        "bound what that step does: cap the batch's size in tokens, or evaluate in smaller batches",
    ),
}
_CURES = {"optimizer": cures.fuse_optimizer, "loading": cures.drop_replaced}
_GREATER = (
    "unsharded_state", "data_parallel_imbalance", "process_overhead", "leak", "gc_retained", "unused_graph",
    "eval_mode",
)  # fmt: skip


def find(case: Case) -> Iterator[Finding]:
    for rows, sql in case.evidence("spike", causes=list(_CAUSES)).grouped("cause", "file", "line"):
        worst = rows[0]
        what, why, fix = _CAUSES[worst["cause"]]
        if worst["cause"] == "optimizer" and "foreach" not in (worst["op"] or ""):
            why, fix = "They are as large as the parameters that it is updating.", _without_foreach(case, worst)
        library = words.where({"file": worst["library_file"], "line": worst["library_line"]})
        finding = _sites.finding(
            rows,
            sql,
            "bytes",
            f"top allocations on {worst['device']}",
            kind="spike",
            severity="info",
            title=f"{_sites.subject_and_verb(rows, 'needs', 'need')} {_sites.amount_on(rows, 'bytes')} for {what}",
            details=[_height(worst), why],
            labelled=[("Allocated by", _sites.made_by(worst) + (f", in {library}" if library else ""))],
            fix=fix,
            cure=_CURES.get(worst["cause"]),
            explained_by=_GREATER,
        )
        site = Subject(worst["process_id"], worst["device"], worst["site_id"])
        yield _keepers.with_keeper(case, finding, [site]) if worst["cause"] == "step" else finding


def _height(spike: Row) -> str:
    peak = f"The peak is {format_size(spike['peak_bytes'])}"
    if spike["cause"] == "optimizer":
        return f"{peak}, against {format_size(spike['outside_optimizer_bytes'])} outside the optimizer."
    if spike["usual_bytes"] and spike["peak_bytes"] >= 1.2 * spike["usual_bytes"]:
        return f"{peak}, in step {spike['peak_step']}; most steps stay within {format_size(spike['usual_bytes'])}."
    return f"{peak}."


def _without_foreach(case: Case, spike: Row) -> str:
    fused = case.database.rows(
        "SELECT 1 FROM optimizers WHERE process_id = $id AND (options::JSON -> 'fused')::VARCHAR IN ('null', 'false')",
        id=spike["process_id"],
    )
    return "pass fused=True to the optimizer" if fused else "use a fused optimizer, which updates parameters in place"
