"""A variable keeps more and more memory alive, or much that is useless. Without a heap scan: a call site's grows."""

from collections.abc import Iterator

from memtrace_analysis.findings import Context, Evidence, Finding, Row, Subject, entries, picked, rule
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.findings.kinds.fragmentation import SHARE_A_POOL
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import fixes

TOO_SLOW = "too_slow"  # the `harmless_reason` of a real leak that cannot matter
_LEAST_LINE_SHARE = 0.01  # of the growth; a line that allocates less is not listed
_FAR_OFF_STEPS = 10**7
_FAR_OFF_SECONDS = 30 * 86_400
_MORE_SPECIFIC = ("rpc_retained", "unused_graph", "gc_retained")
_GROWTH = "harmless_reason growth_bytes growth_blocks block_limit"
_FORECAST = ("steps_left", "seconds_left")
_NO_FIX = "none needed"
_IF_RESULTS_FIT = "none needed if they all fit; otherwise move each to the CPU, or reduce it, as it is produced"
_IF_READ = "The job reads its old entries, as it does those of a replay buffer or a cache."
# By the `harmless_reason` of `_growth_verdicts`: why the growth is not taken for a leak, and the fix.
_HARMLESS = {
    "first_use": ("It is optimizer state or a library's workspace, allocated on first use and then reused.", _NO_FIX),
    "growing_model": ("It belongs to a model that gains layers.", _NO_FIX),
    "one_for_each_model": (
        "It gains an entry for each model that the job builds.",
        "none needed if the job uses them all; otherwise keep only their scores, or save each to disk",
    ),
    "bounded": ("It has a maximum length, and will fit when full.", "none needed; or lower its maxlen or maxsize"),
    "longer_batches": ("It grows only because the batches get longer.", "none needed if the longest batch fits"),
    "generation": ("It is the key-value cache of one generation.", "none needed if the longest output fits"),
    "one_pass": ("It belongs to one long forward pass.", _NO_FIX),
    "joined": ("These are results that were collected and then concatenated.", _IF_RESULTS_FIT),
    "setting_up": ("It grew while a model or a dataset was being set up.", _NO_FIX),
    "evaluation": (
        "It grew after training, as an evaluation's predictions do, and adds little to the job's peak.",
        _IF_RESULTS_FIT,
    ),
    "few_rises": ("It grew too few times to tell a leak from warm-up.", "record a longer run"),
}
# By the keeper's `via`: why the memory is useless.
_USELESS = {
    "view": "is storage that these views keep alive but do not cover",
    "traceback": "belongs to the frames of a call that raised",
    "cycle": "is unreachable, and waits for the garbage collector",
    "graph": "is saved for a backward pass that never runs",
}


def find(context: Context) -> list[Finding]:
    return [*_growing(context), *_useless(context)]


@rule("leak", "harmless_reason", "name", "file", "line", only_if=["_growth"])
def _growing(evidence: Evidence, worst: Row) -> Finding:
    if worst["harmless_reason"] in _HARMLESS:
        return _harmless(evidence, worst)
    keeper, rate = worst["keeper"], _rate(worst)
    first, *rest = worst["lines"]
    lines = [first, *(line for line in rest if line["bytes"] >= _LEAST_LINE_SHARE * worst["growth_bytes"])]
    title = f"{evidence.ranks_and('leak')} {rate or 'memory'} on {evidence.devices}"
    if keeper:
        others = [*(keeper["others"] or ()), *(name for name in worst["collections"] if name != keeper["name"])]
        keeper = keeper | {"others": list(dict.fromkeys(others))}
        grow = "grow" if len(_keepers.names(keeper)) > 1 else "grows"
        title = f"{_keeps(evidence, keeper)}, and {grow}{f' by {rate}' if rate else ''}"
    # A graph's nodes are host memory, wherever its tensors are.
    on_host = [Subject(row["process_id"], "cpu") for row in evidence.rows if row["heap_growth_bytes"]]
    return evidence.finding(
        severity="info" if worst["harmless_reason"] else "warning",
        harmless_reason=worst["harmless_reason"],
        title=title,
        details=list(_details(evidence, worst)),
        labels={"Kept by": keeper and _kept_by(keeper), "Allocated": map(words.allocations, lines)},
        bytes=worst["growth_bytes"],
        facts=evidence.facts(
            f"{_GROWTH} kept_bytes bytes_per_step bytes_per_entry bytes_per_second first_step last_step"
            " heap_growth_bytes pools pool_bytes",
            **dict.fromkeys(_FORECAST) if worst["has_run_out"] else picked(worst, " ".join(_FORECAST)),
            lines=entries(lines, "op file line bytes blocks"),
            keeper=_keepers.facts(keeper),
        ),
        fix=_fix(worst, keeper),
        replayed_fix=fixes.keep_only_latest if _fix_frees_old_entries(worst) else None,
        **_keepers.fields(keeper),
        question=evidence.on_rank("leaks"),
        subjects=evidence.subjects + on_host,
        explained_by=("rpc_retained",),
    )


@rule("leak/useless", "file", "line", only_if=["_raw_keepers WHERE via IN ('view', 'graph', 'traceback', 'cycle')"])
def _useless(evidence: Evidence, worst: Row) -> Finding:
    keeper = worst["keeper"]
    why = _USELESS.get(keeper["via"], _USELESS["graph"])
    return evidence.finding(
        severity="warning",
        title=_keeps(evidence, keeper),
        details=[f"Of the {evidence.size('peak_bytes')} peak, {evidence.size('wasted_bytes')} {why}."],
        labels={"Kept by": _kept_by(keeper), "Allocated by": words.call_site(worst)},
        facts=evidence.facts("kept_bytes wasted_bytes peak_bytes", keeper=_keepers.facts(keeper)),
        bytes=worst["kept_bytes"],
        fix=_keepers.fix(keeper),
        replayed_fix=None if _has_unknown_holder(keeper) else fixes.keep_only_latest,
        **_keepers.fields(keeper),
        question=evidence.on_rank("what keeps memory alive"),
        explained_by=_MORE_SPECIFIC,
    )


def _harmless(evidence: Evidence, worst: Row) -> Finding:
    keeper, (why, fix) = worst["keeper"], _HARMLESS[worst["harmless_reason"]]
    site = words.call_site(worst["lines"][0])
    what = _keepers.name(keeper) if keeper else f"Memory from {site}"
    verdict = "which is not a leak"
    if worst["harmless_reason"] == "few_rises":
        verdict = "which may be a leak"
        evidence.context.unchecked["leak"].append("some memory grew, but too few times to judge")
    return evidence.finding(
        severity="info",
        harmless_reason=worst["harmless_reason"],
        title=f"{what} grew by {evidence.amount('growth_bytes')} in {words.whose(evidence.rows)}, {verdict}",
        details=[why, *_shared_memory(worst)],
        labels={"Kept by": _keepers.describe(keeper), "Allocated by": site} if keeper else {},
        bytes=worst["growth_bytes"],
        facts=evidence.facts(_GROWTH, keeper=_keepers.facts(keeper)),
        fix=fix,
        **_keepers.fields(keeper),
        question=evidence.on_rank("what keeps memory alive" if keeper else "top allocations"),
        explained_by=(*_MORE_SPECIFIC, "unused_at_peak") if fix == _NO_FIX else _MORE_SPECIFIC,
    )


def _keeps(evidence: Evidence, keeper: Row) -> str:
    rows = evidence.rows
    size, each = words.size_range(row["kept_bytes"] for row in rows), words.either(rows, "", "each of ")
    names = _keepers.names(keeper)
    keep = "keep" if len(names) > 1 else "keeps"
    return f"{words.listed(names)} {keep} {size} alive on {evidence.devices} in {each}{words.whose(rows)}"


def _kept_by(keeper: Row) -> list[str]:
    unknown = "something that the heap scan did not find, such as C++ code, so the fix alone may free nothing"
    return [_keepers.describe(keeper), *(f"and by {other or unknown}" for other in keeper["others"] or ())]


def _has_unknown_holder(keeper: Row | None) -> bool:
    return keeper is not None and None in (keeper["others"] or ())


def _is_in_use(leak: Row) -> bool:
    """Whether the job needs the old entries as they are, as it does those of a replay buffer or a cache."""
    keeper = leak["keeper"]
    return bool(leak["is_read"]) and keeper["via"] == "tensor" and not (keeper["has_graph"] or leak["block_limit"])


def _fix_frees_old_entries(leak: Row) -> bool:
    keeps_entries = leak["pools"] or leak["block_limit"] or _is_in_use(leak) or _has_unknown_holder(leak["keeper"])
    return leak["adds_blocks"] and not keeps_entries


def _rate(leak: Row) -> str | None:
    for unit in ("step", "entry", "second"):
        if (size := leak[f"bytes_per_{unit}"]) is not None:
            return f"{format_size(size)} per {unit}"
    return None


def _details(evidence: Evidence, leak: Row) -> Iterator[str]:
    blocks = f" ({units.count(leak['growth_blocks'], 'block')})" if leak["growth_blocks"] else ""
    is_gpu = leak["device"].startswith("cuda")
    steps = "" if leak["bytes_per_step"] is None else f" from step {leak['first_step']} to step {leak['last_step']}"
    yield f"{evidence.it} grew by {evidence.size('growth_bytes')}{blocks}{steps}, with no sign of levelling off."
    if leak["is_read"] is not None:
        yield _IF_READ if leak["is_read"] else "No op was seen to read its old entries."
    if leak["block_limit"]:
        yield from _shared_memory(leak)
    elif leak["pools"]:
        size = evidence.size("pool_bytes")
        yield f"It also has {leak['pools']:,} private memory pools, such as those of CUDA graphs, of {size} in all."
    elif leak["heap_growth_bytes"]:
        yield f"Host memory grew by {evidence.size('heap_growth_bytes')} too, as it does when autograd graphs are kept."
    elif leak["harmless_reason"]:
        yield "That is too little or too slow to fill the memory in any plausible run."
    elif leak["has_run_out"]:
        yield f"The {'GPU' if is_gpu else 'host'} has already run out of memory."
    elif when := _time_left(leak):
        yield f"At this rate {'the GPU' if is_gpu else 'host memory'} will be full {when}."
    if not leak["keeper"]:
        yield (
            "The variable that keeps these tensors alive is unknown, because no heap scan saw them. It need not be on"
            " the line that allocates them."
        )
        if evidence.process.mapping("gc").get("enabled") is False:
            yield "Python's garbage collector is disabled, so a reference cycle would be enough to keep them."


def _shared_memory(leak: Row) -> Iterator[str]:
    if leak["block_limit"]:
        what = "a file descriptor" if leak["holds_files"] else "a memory mapping"
        yield (
            "These tensors came from another process, such as a DataLoader worker, so each holds shared memory and"
            f" {what}: {leak['growth_blocks']:,} of the {leak['block_limit']:,} that the process may have."
        )


def _time_left(leak: Row) -> str | None:
    steps, seconds = leak["steps_left"], leak["seconds_left"]
    if steps == 0:
        return "within a step"
    if steps is not None:
        return f"in about {units.count(steps, 'more step')}" if steps <= _FAR_OFF_STEPS else None
    if seconds is not None and seconds <= _FAR_OFF_SECONDS:
        return f"in about {units.format_duration(seconds * 1e9)}"
    return None


def _fix(leak: Row, keeper: Row | None) -> str:
    if leak["pools"]:
        return SHARE_A_POOL
    if not leak["adds_blocks"]:
        tensor = _keepers.name(keeper) if keeper else "this tensor"
        return f"{tensor} is repeatedly replaced by a longer one: keep only its recent part, or reduce it as you go"
    if leak["block_limit"]:
        where = f" in {_keepers.name(keeper)}" if keeper else ""
        clone = f"store a .clone() of each tensor{where}, which copies it out of shared memory"
        return _keepers.fix(keeper, clone) if keeper else clone
    if keeper:
        return _keepers.fix(keeper, _limit_entries(leak) if _is_in_use(leak) else None)
    return (
        "find what collects these tensors and limit its size, or keep .item() of a loss. To have the variable named,"
        " record with the native recorder and call torch_memtrace.census() inside the loop"
    )


def _limit_entries(leak: Row) -> str | None:
    keeper = leak["keeper"]
    if leak["free_bytes"] is None or not leak["bytes_per_entry"] or keeper["is_model_state"]:
        return None
    most = (leak["kept_bytes"] + leak["free_bytes"]) // leak["bytes_per_entry"]
    elsewhere = ", or keep its entries on the CPU" if leak["device"].startswith("cuda") else ""
    return f"limit the size of {_keepers.name(keeper)} to fewer than the {most:,} entries that fit{elsewhere}"
