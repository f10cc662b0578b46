"""Something short-lived sets the peak."""

from memtrace_analysis.findings import Context, Evidence, Finding, Row, Subject, rule
from memtrace_analysis.findings.kinds import _keepers, _one_call
from memtrace_analysis.findings.kinds._oom_special_cases import CAST_FIRST
from memtrace_analysis.text import words
from memtrace_analysis.whatif.changes import fixes

# By `cause`, the most specific first: what the memory is for, why, and the fix.
_CAUSES = {
    "pipeline": (
        "the outputs of every micro-batch",
        "The last pipeline stage keeps them until the step ends, and then concatenates them into a copy.",
        "pass return_outputs=False to the schedule's step() if only the losses are needed",
    ),
    "loading": (
        "weights in their original dtype",
        "They were moved to the GPU first and cast afterwards, before the model first ran.",
        CAST_FIRST,
    ),
    "autotuning": (
        "a convolution's workspace",
        "cuDNN's benchmark mode tries its algorithms on each new input shape, and later calls take far less.",
        "set torch.backends.cudnn.benchmark = False, at some cost in speed",
    ),
    "upcast": (
        "a copy in a wider dtype",
        "It is twice the size of another tensor that was live at the same time.",
        "select the part that is needed before casting it, or cast it in chunks",
    ),
    "optimizer": (
        "the optimizer's temporary tensors",
        "Its foreach implementation allocates them for all parameters at once.",
        "pass foreach=False to the optimizer, or fused=True if it supports that",
    ),
    "short_lived": (
        "short-lived tensors",
        "They are far larger than any other tensor that was live.",
        "compute this in chunks, in place, or with a fused operator that needs no large intermediate",
    ),
    "step": (
        "one unusual step",
        "Look for a long batch, an evaluation or the saving of a checkpoint file in that step.",
        "limit what that step does: cap the batch's size in tokens, or evaluate in smaller batches",
    ),
}
_REPLAYED_FIXES = {"optimizer": fixes.fuse_optimizer, "loading": fixes.cast_before_moving}
_EXPLAINED_BY = (
    "unsharded_state", "data_parallel_imbalance", "process_overhead", "leak", "gc_retained", "unused_graph",
    "eval_mode", "unused_at_peak", "mostly_unread", "redundant_copy",
)  # fmt: skip
_COULD_FUSE = "optimizers WHERE process_id = {:d} AND (options::JSON -> 'fused')::VARCHAR IN ('null', 'false')"


def find(context: Context) -> list[Finding]:
    """Splitting a call shrinks all that it allocates, so that replaces what else is found on its device."""
    calls = list(_one_call.find(context))
    covered = {subject[:2] for finding in calls for subject in finding.subjects}
    return calls + [each for each in _by_cause(context) if not {s[:2] for s in each.subjects} <= covered]


@rule("spike", "cause", "file", "line", causes=list(_CAUSES))
def _by_cause(evidence: Evidence, worst: Row) -> Finding:
    what, why, fix = _CAUSES[worst["cause"]]
    peak = f"The peak is {evidence.size('peak_bytes')}"
    if worst["cause"] == "optimizer":
        peak += f", against {evidence.size('outside_optimizer_bytes')} outside the optimizer's step"
        if "foreach" not in (worst["op"] or ""):
            why = "They are as large as the parameters that it is updating."
            fix = "use a fused optimizer, which updates parameters in place"
            if evidence.context.has(_COULD_FUSE.format(worst["process_id"])):
                fix = "pass fused=True to the optimizer"
    elif worst["usual_bytes"] and worst["peak_bytes"] >= 1.2 * worst["usual_bytes"]:
        peak += f", in step {worst['peak_step']}; most steps stay within {evidence.size('usual_bytes')}"
    library = words.where({"file": worst["called_file"], "line": worst["called_line"]})
    finding = evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('need')} {evidence.amount('bytes')} for {what}",
        details=[why, f"{peak}."],
        labels={"Allocated by": words.call_site(worst) + (f", in {library}" if library else "")},
        facts=evidence.facts("cause bytes peak_bytes peak_step usual_bytes outside_optimizer_bytes"),
        bytes=worst["bytes"],
        fix=fix,
        replayed_fix=_REPLAYED_FIXES.get(worst["cause"]),
        question=evidence.on_rank(f"top allocations on {worst['device']}"),
        explained_by=_EXPLAINED_BY,
    )
    site = Subject(worst["process_id"], worst["device"], worst["site_id"])
    return _keepers.with_keeper(evidence, finding, [site]) if worst["cause"] == "step" else finding
