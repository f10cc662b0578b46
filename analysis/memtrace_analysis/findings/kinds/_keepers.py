"""Describe the reference that keeps memory alive (a `keeper` of `_keeper_totals`), and the fix that follows from it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Evidence, Finding, Row, Subject, picked
from memtrace_analysis.text import heap_scans, words

_SUBJECTS = pa.schema({"process_id": pa.int32(), "device": pa.string(), "site_id": pa.int32()})
_MIN_SHARE = 0.1  # of a finding's memory; a heap scan that saw less ran at another time
_SCALAR_BYTES = 512  # the least that the caching allocator hands out
_HOOKS = re.compile(r"\._((?:forward|backward)(?:_pre)?_hook)s$")


def name(keeper: Row) -> str:
    """In backquotes, and without the function that it is a variable of."""
    return _quoted(keeper["name"] or keeper["path"])


def names(keeper: Row) -> list[str]:
    """Its name, and those of the others that keep the same tensors alive."""
    return list(dict.fromkeys([name(keeper), *(_quoted(other) for other in keeper["others"] or () if other)]))


def _quoted(path: str) -> str:
    return f"`{path.partition('(): ')[2] or path}`"


def fields(keeper: Row | None) -> dict[str, Any]:
    """Those of a finding that names it, and so is about the time of the heap scan that saw it."""
    return {"kept_by": keeper["path"], "seen_ns": keeper["scan_ns"]} if keeper else {}


def facts(keeper: Row | None) -> dict[str, Any] | None:
    return picked(keeper, "path via kind bytes blocks entries limit shown_share") if keeper else None


def describe(keeper: Row) -> str:
    """Such as `extract(): features[*] (views that use 0.5% of the storage that they keep alive)`."""
    notes = []
    if keeper["via"] == "view":
        notes.append(f"views that use {keeper['shown_share']:.1%} of the storage that they keep alive")
    elif keeper["kind"] is not None and keeper["entries"] != 1:
        limit = "" if keeper["limit"] is None else f" of at most {keeper['limit']:,}"
        notes.append(f"{keeper['kind']} with {keeper['entries']:,}{limit} entries")
    if keeper["via"] == "cycle":
        notes.append("an unreachable reference cycle, not yet garbage-collected")
    elif keeper["via"] == "native":
        notes.append("no variable was found that refers to it")
    return f"{keeper['path']} ({'; '.join(notes)})" if notes else str(keeper["path"])


def fix(keeper: Row, own_fix: str | None = None) -> str:
    """Cut every path to the tensors. `own_fix` replaces the advice for the keeper's own."""
    for advice in heap_scans.of_notebooks([keeper["path"]]):
        return advice[0].lower() + advice[1:].removesuffix(".")
    hooks = {path: found[1] for path in names(keeper) if (found := _HOOKS.search(path.strip("`")))}
    parts = [] if name(keeper) in hooks else [own_fix or _own_fix(keeper)]
    if others := [path for path in names(keeper)[1:] if path not in hooks]:
        parts.append(f"{'do the same for' if parts else 'clear'} {words.listed(others, len(others))}")
    if hooks:
        calls = words.listed(f"register_{hook.replace('backward', 'full_backward')}()" for hook in hooks.values())
        parts.append(f"call handle.remove() on what {calls} returned, to take each hook out of {words.listed(hooks)}")
    return "; and ".join(parts)


def _own_fix(keeper: Row) -> str:
    variable, is_scalars = name(keeper), keeper["bytes"] <= _SCALAR_BYTES * keeper["blocks"]
    if keeper["on_ctx"]:
        return "pass the tensor to ctx.save_for_backward() in the Function's forward, instead of setting it on ctx"
    if keeper["via"] == "traceback":
        if "<except " in keeper["path"]:
            return "leave the except block before going on: the exception keeps the failed call's tensors alive"
        return f"store str(error) in {variable}, not the exception: its traceback keeps the failed call's tensors"
    if keeper["via"] == "cycle":
        return f"break the reference cycle through {variable} with del or a weakref, or call gc.collect() now and then"
    if keeper["via"] == "native":
        return (
            f"no variable was found for this {keeper['kind'] or 'object'}: look for a comprehension that is still"
            " running, or for an object that was passed to atexit, a C extension or a callback"
        )
    if keeper["kind"] == "lru_cache":
        return (
            f"the lru_cache on {variable} keeps its arguments, including self, and its results: use cached_property for"
            " a method, lower maxsize, or call cache_clear()"
        )
    if keeper["via"] == "view":
        return f"store a copy of the slice in {variable}, with .clone(): a view keeps its whole storage alive"
    if keeper["via"] == "graph" or (keeper["has_graph"] and is_scalars):
        return (
            f"store .detach() in {variable}, or .item() of a single number, or compute it under torch.no_grad():"
            " a tensor that has a grad_fn keeps its whole autograd graph alive"
        )
    if is_scalars:
        return f"store .item() in {variable}, or keep a running total"
    if keeper["kind"] is None:
        return f"reset {variable}, or keep only its recent part"
    outermost = variable.replace("[*]`", "`")  # of nested collections, either may be the one that grows
    return f"limit the size of {outermost}, clear it after its entries are used, or store a summary of each tensor"


def with_keeper(evidence: Evidence, finding: Finding, sites: Sequence[Subject] = ()) -> Finding:
    """`finding`, naming what keeps the blocks of `sites` or of its own call sites alive, if a heap scan saw them."""
    if not evidence.context.has("_raw_censuses"):
        return finding
    subjects = pa.Table.from_pylist([subject._asdict() for subject in sites or finding.subjects], _SUBJECTS)
    rows = evidence.context.database.rows(load("findings/keeper_of_sites"), subjects=subjects)
    if not rows or rows[0]["bytes"] < _MIN_SHARE * (finding.bytes or 0):
        return finding
    keeper = rows[0]["keeper"]
    labelled = [("Kept by", describe(keeper)), *finding.labelled]
    remedy = fix(keeper) if keeper["on_ctx"] else finding.fix
    figures = {**finding.facts, "keeper": facts(keeper)}
    return dataclasses.replace(finding, labelled=labelled, fix=remedy, facts=figures, **fields(keeper))
