"""Words for a keeper, a `keeper` of `_keeper_totals`, and the cure that follows from its path."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import censuses

_SUBJECTS = pa.schema({"process_id": pa.int32(), "device": pa.string(), "site_id": pa.int32()})
_LEAST_SHARE = 0.1  # of a finding's memory; a census that saw less came at another time
_SCALAR_BYTES = 512  # the least that the caching allocator hands out


def name(keeper: Row) -> str:
    """Without the function that it is a variable of."""
    return str(keeper["name"]).partition("(): ")[2] or str(keeper["name"]) or str(keeper["path"])


def describe(keeper: Row) -> str:
    """Such as `extract(): features[*]   views that show 0.5% of the storage they hold`."""
    remarks = []
    if keeper["via"] == "view":
        remarks.append(f"views that show {keeper['shown_share']:.1%} of the storage they hold")
    elif keeper["kind"] is not None and keeper["entries"] != 1:
        limit = "" if keeper["limit"] is None else f" of at most {keeper['limit']:,}"
        remarks.append(f"{keeper['kind']} that had {keeper['entries']:,}{limit} entries")
    if keeper["via"] == "cycle":
        remarks.append("garbage that waits for the cycle collector")
    elif keeper["via"] == "native":
        remarks.append("for which no variable was found")
    return f"{keeper['path']}{'   ' if remarks else ''}{', '.join(remarks)}"


def cure(keeper: Row) -> str:
    subject = name(keeper)
    for advice in censuses.of_notebooks([keeper["path"]]):
        return advice[0].lower() + advice[1:].removesuffix(".")
    if keeper["on_ctx"]:
        return "pass the tensor to ctx.save_for_backward() in the Function's forward, in place of setting it on ctx"
    if keeper["via"] == "traceback":
        if "<except " in keeper["path"]:
            return "leave the except block before going on: its exception keeps every tensor of the call that failed"
        return f"keep str(error) in {subject}, and not the exception: its traceback keeps the failed call's tensors"
    if keeper["via"] == "cycle":
        return f"break the reference cycle through {subject} with del or a weakref, or call gc.collect() now and then"
    if keeper["via"] == "native":
        return (
            f"no variable was found for this {keeper['kind'] or 'object'}: look for a comprehension that is still"
            " running, or for what is handed to atexit, a C extension or a callback"
        )
    if keeper["kind"] == "lru_cache":
        return (
            f"the lru_cache on {subject} keeps its arguments, self among them, and its results: use cached_property for"
            " a method, lower maxsize, or call cache_clear()"
        )
    if keeper["via"] == "view":
        return f"store a copy of the slice in {subject}, with .clone(): a view keeps the whole of its storage"
    if keeper["via"] == "graph" or (keeper["has_graph"] and keeper["bytes"] <= _SCALAR_BYTES * keeper["blocks"]):
        return (
            f"store .detach() in {subject}, or .item() of a single number, or compute it under torch.no_grad():"
            " a tensor that has a grad_fn keeps its whole graph"
        )
    if keeper["bytes"] <= _SCALAR_BYTES * keeper["blocks"]:
        return f"store .item() in {subject}, or keep a running total"
    if keeper["kind"] is None:
        return f"reset {subject}, or keep only its recent part"
    outermost = subject.removesuffix("[*]")  # of nested collections, either may be the one that grows
    return f"bound {outermost} or clear it when its entries have been used, or store a summary in place of each tensor"


def with_keeper(case: Case, finding: Finding, sites: Sequence[Subject] = ()) -> Finding:
    """`finding`, naming what keeps the blocks of `sites` or of its own, if a census saw them."""
    subjects = [subject._asdict() for subject in sites or finding.subjects if subject.site_id is not None]
    if not case.has("_raw_censuses"):
        return finding
    rows = case.database.rows(load("findings/keeper_of_sites"), subjects=pa.Table.from_pylist(subjects, _SUBJECTS))
    if not rows or rows[0]["bytes"] < _LEAST_SHARE * (finding.bytes or 0):
        return finding
    keeper = rows[0]["keeper"]
    fix = cure(keeper) if keeper["on_ctx"] else finding.fix
    labelled = [("Kept by", describe(keeper)), *finding.labelled]
    return dataclasses.replace(finding, kept_by=keeper["path"], labelled=labelled, fix=fix)
