"""Causes of an OOM that recorded facts show, and that the usual advice would miss."""

import math
from collections import Counter
from typing import Any

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Context, Row
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import shapes
from memtrace_analysis.whatif.changes import fixes
from memtrace_analysis.whatif.history import NEVER, History

CAST_FIRST = (
    'cast the weights before they reach the GPU: model.to("cuda", dtype=torch.bfloat16) does both at once, and'
    " from_pretrained takes a dtype"
)
_HUGE_RESULT = 16  # times its inputs' elements; a layer that widens or a cast stays below this
_LARGE_REQUEST = 0.25  # of all that was needed
_UNUSUAL = 1.25  # times the earlier steps' peak
_PAIRS = "use torch.cdist or a matrix product if all pairs are wanted, in chunks if need be"
_ARITHMETIC = ("add", "sub", "mul", "div", "pow", "maximum", "minimum")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "where")
# By the op's name: what usually makes its result so large, and the fix.
_REASONS = {
    (*_ARITHMETIC, *_COMPARISONS, "mse_loss"): (
        "its inputs are broadcast against each other",
        f"check that the shapes are meant to differ, as [n] and [n, 1] seldom are; {_PAIRS}",
    ),
    ("matmul", "bmm", "baddbmm", "einsum"): (
        "it holds an attention score for every pair of positions",
        "use torch.nn.functional.scaled_dot_product_attention, which never holds them all, or compute it in chunks",
    ),
    ("scaled_dot_product_attention",): (
        "it fell back to its math kernel, which holds a score for every pair of positions",
        "give it 4-dimensional inputs in a dtype that the fused kernels take, and is_causal instead of a mask",
    ),
    ("mm", "cdist", "pdist", "cosine_similarity", "outer"): (
        "it has an element for every pair of rows",
        "compute it in chunks of rows, and reduce each before the next",
    ),
    ("linear", "addmm"): (
        "it has a wide output, such as logits over the vocabulary, for every position",
        "apply it only to the positions that are needed, or compute it and its loss in chunks",
    ),
    ("one_hot", "to_dense", "diag", "diag_embed"): (
        "its result is dense, and nearly all zeros",
        "keep the indices or the sparse tensor: cross_entropy, embedding and gather take indices",
    ),
    ("repeat", "tile", "repeat_interleave"): ("it copies its input many times", "use expand, which copies nothing"),
}
_UNKNOWN = ("", "check the shapes that reach this line, and compute it in chunks")


def find(context: Context, oom: Row, history: History) -> dict[str, Any]:
    """Fields of a Finding. There may be `labels` without a `fix`."""
    return _outside_steps(context, oom, history) or _unusual_step(oom, history) | _huge_result(oom)


def _outside_steps(context: Context, oom: Row, history: History) -> dict[str, Any]:
    """Weights were being built, loaded, moved, cast or saved."""
    works = {row["site_id"]: row["work"] for row in context.database.rows(load("findings/oom/weight_sites"), **oom)}
    failure = history.failure
    if failure is None or (work := works.get(failure.site.site_id)) is None:
        return {}
    live = [block for block in history.blocks if block.freed == NEVER]
    if work == "loaded" or any(
        works.get(b.site.site_id) == "loaded" and b.category in ("loaded", "unknown") for b in live
    ):
        replay, kinds = fixes.keep_on_host, {"loaded"}
        fix = 'give torch.load map_location="cpu": load_state_dict then copies one tensor at a time to the GPU'
    elif work == "copied":
        replay, kinds = fixes.keep_on_host, {"copied"}
        fix = "move each tensor to the CPU as it is copied, or save the state dict without copying it"
    else:
        replay, kinds, fix = fixes.use_16_bits, {"built", "moved"}, CAST_FIRST
    sites = {site for site, each in works.items() if each in kinds}
    saves = history.peak_bytes() - replay(history, sites).peak_bytes()
    if saves < history.peak_bytes() / 10:
        fix, saves = "the weights alone do not fit: quantise them, or spread them over more GPUs", 0
    dtypes = Counter(block.tensor.dtype for block in live if block.tensor and block.site.site_id in sites)
    held = "".join(f", in {dtype}" for dtype, _ in dtypes.most_common(1) if dtype)
    cause = f"no step was running: the GPU filled up while parameters were being {work}{held}"
    return {"labels": {"Cause": cause}, "fix": fix, "saves_bytes": saves or None}


def _huge_result(oom: Row) -> dict[str, Any]:
    inputs, needed = shapes.shapes_in(oom["inputs"]), oom["requested_bytes"] + (oom["allocated_bytes"] or 0)
    given = sum(map(math.prod, inputs)) * max(map(shapes.item_bytes, shapes.dtypes_in(oom["inputs"])), default=0)
    if not given or oom["requested_bytes"] < max(_HUGE_RESULT * given, _LARGE_REQUEST * needed):
        return {}
    name = (oom["op"] or "").rpartition("::")[2].strip("_")
    reason, fix = next((entry for names, entry in _REASONS.items() if name in names), _UNKNOWN)
    cause = f"{oom['op']} needs {oom['requested_bytes'] // given:,} times as much memory as its inputs"
    return {"labels": {"Cause": f"{cause}: {reason}" if reason else cause}, "fix": fix}


def _unusual_step(oom: Row, history: History) -> dict[str, Any]:
    """How this step differs from the earlier ones, which needed far less."""
    usual, step = oom["earlier_peak_bytes"], oom["step"]
    if usual is None or oom["allocated_bytes"] + oom["requested_bytes"] < _UNUSUAL * usual:
        return {}
    earlier = f"earlier steps stayed within {format_size(usual)}"
    given = _first_outputs(history)
    largest = max((shape for when, shape in given.items() if when < step), key=math.prod, default=None)
    if largest and step in given and math.prod(given[step]) >= _UNUSUAL * math.prod(largest):
        now, before = list(given[step]), list(largest)
        cause = f"{earlier}. The first layer's output has shape {now} in this step, and was at most {before} before"
        fix = "limit the size of a batch: truncate long samples, or fill batches by tokens and not by rows"
        return {"labels": {"Cause": cause}} | ({"fix": fix} if given[step][1:] != largest[1:] else {})
    if (line := oom["new_line"]) and line["bytes"] >= (oom["allocated_bytes"] + oom["requested_bytes"] - usual) / 2:
        return {"labels": {"Cause": f"{earlier}. A line that they never ran now holds {words.allocations(line)}"}}
    return {"labels": {"Unusual step": earlier}}


def _first_outputs(history: History) -> dict[int, shapes.Shape]:
    """By step, the largest result of the first op that combined a weight with anything else."""
    uses = [
        (block, block.tensor.shape)
        for block in history.blocks
        if block.site.phase == "forward" and block.tensor and block.tensor.shape
        if len({source < 0 for source in block.tensor.sources}) == 2
    ]
    first = next((block.site for block, _ in uses if block.site.builds_graph), uses[0][0].site if uses else None)
    given = [(block.step, shape) for block, shape in uses if block.site == first]
    return dict(sorted(given, key=lambda entry: math.prod(entry[1])))
