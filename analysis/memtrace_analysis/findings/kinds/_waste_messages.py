"""Put waste and its fix into words, from recorded variables, lines, ops and dtypes. The rows are `_waste_groups`."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile

from memtrace_analysis.findings import Row
from memtrace_analysis.findings.evidence import Labels
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.shapes import item_bytes

_STEPS = re.compile(r"(?=[.\[])(?![^ ]*\(\): )")  # splits a path before each attribute and index
_CASTS = ("aten::to", "aten::_to_copy", "aten::type_as", "aten::copy_")
# By the op that made a copy larger: what gives the same values without it.
_INSTEAD = {
    "aten::one_hot": "keep the indices: cross_entropy, embedding, gather and scatter take them as they are",
    "aten::diag": "keep the diagonal as a vector, and multiply by it with broadcasting",
    "aten::diag_embed": "keep the diagonal as a vector, and multiply by it with broadcasting",
}


def describe(rows: Sequence[Row], place: str) -> tuple[str, list[str], Labels]:
    """The title, the details and the labelled lines. `place` is such as `on cuda:0 in rank 0`."""
    row, size = rows[0], sum(each["wasted_bytes"] for each in rows)
    moment = "the peak" if row["oom_id"] is None else "the failure"
    amount = f"{format_size(size)} {place} at {moment} ({size / row['peak_bytes']:.0%})"
    labels = {"Allocated by": _site(row["made_at"]), "Kept by": keepers(rows)}
    if row["kind"] == "mostly_unread":
        part = f" ({index})" if (index := _index(row)) else ""
        detail = f"Of {_tensor(row)}, one element in {row['block_bytes'] // max(row['read_bytes'], 1):,} is read{part}."
        return f"{amount} is computed and never read", [detail], labels | {"Read by": _site(row["read_at"])}
    if row["cause"] == "duplicate":
        detail = "Neither these parameters nor the ones that they were copied from changed in the observed steps."
        return f"{amount} is a copy of other live parameters", [detail], labels
    if row["kind"] == "redundant_copy":
        source = f"{format_size(row['source_bytes'])} of {row['source_dtype']}"
        detail = f"The largest block, {_tensor(row)}, is copied from {source}, and was not seen to change afterwards."
        return f"{amount} is a larger copy of something smaller", [detail], labels | {"Copied by": _site(row["fix_at"])}
    subject = {
        "gradients": "The previous step's gradients hold",
        "optimizer_state": "The optimizer's state holds",
        "retained_graph": "A graph that is kept for another backward pass holds",
        "unvisited_graph": "A graph that backward never visits holds",
    }.get(row["cause"]) or f"{words.listed(_names(rows))} hold{'s' if len(_names(rows)) == 1 else ''}"
    is_certain = all(each["is_certain"] for each in rows)
    verdict = "is never read again" if is_certain else "was not read again in what was recorded"
    if all(each["is_never_read"] for each in rows):
        return f"{subject} {amount} that is never read", [], labels
    last = _site(row["read_at"]) or "in a step that was not observed"
    return f"{subject} {amount} that {verdict}", [], labels | {"Last read": last}


def keepers(rows: Sequence[Row]) -> list[str]:
    if rows[0]["cause"] in ("gradients", "optimizer_state", "retained_graph", "unvisited_graph"):
        return []
    paths = list(dict.fromkeys(path for row in rows for path in row["paths"]))
    if rows[0]["cause"] not in ("weights", "widening", "duplicate"):
        return paths
    by_variable = layout.grouped(paths, lambda path: _STEPS.split(path)[0])
    return [_common_part(own) for own in by_variable.values()]


def fix(rows: Sequence[Row]) -> str:
    row, names = rows[0], words.listed(_names(rows))
    line, op = words.where(row) or "that line", _op(row["fix_at"])
    unless = "" if all(each["is_certain"] for each in rows) else ", unless later code needs it"
    match row["cause"]:
        case "variable" | "weights" if all(each["is_never_read"] for each in rows):
            return f"do not create {names} on {row['device']} at {line}: nothing reads it"
        case "variable":
            return f"{_release(rows)}{unless}"
        case "weights":
            elsewhere = "" if row["device"] == "cpu" else " or move it to the CPU"
            return f"delete {names}{elsewhere} {_when(row)}{unless}: those weights are not used again"
        case "gradients":
            return "call optimizer.zero_grad() right after optimizer.step(), before the next forward pass"
        case "optimizer_state":
            return "delete an optimizer, or move its state to the CPU, once it has made its last step"
        case "retained_graph":
            flag, use = ("create_graph", "differentiates") if row["creates_graph"] else ("retain_graph", "goes through")
            why = f"no later backward pass {use} {'its result' if row['creates_graph'] else 'that graph'}"
            return f"pass {flag}=False at {line}{f': {why}' if row['is_certain'] else f' if {why}'}"
        case "unvisited_graph":
            return f"run {line} under torch.no_grad(), or detach its input: no gradient flows through it"
        case "part":
            return _compute_less(row, line)
        case "duplicate":
            return f"share the frozen parameters instead of copying them at {line}"
    if row["fix_at"]["op"] in _CASTS:
        call, what = _library_call(row["fix_at"]), names or "these tensors"
        instead = f"do not let {call} at {line} upcast them" if call else f"do not upcast them at {line}"
        later = "" if row["cause"] == "widening" else ", or convert only the part that each op needs"
        return f"keep {what} in {row['source_dtype']}: {instead} to {row['dtype']}{later}"
    if row["fix_at"]["op"] in _INSTEAD:
        return f"replace {op} at {line}: {_INSTEAD[row['fix_at']['op']]}"
    return (
        f"replace {op} at {line} with broadcasting (expand, or an index of None), and apply what follows to the"
        f" {format_size(row['source_bytes'])} before it is repeated"
    )


def _compute_less(row: Row, line: str) -> str:
    made, index = row["made_at"], _index(row)
    what = f"`{made['module']}`" if made["module"] and made["op"] == "aten::linear" else _op(made)
    if not index:
        return (
            f"at {line}, compute {what} and {_op(row['read_at'])} together in chunks of rows, or apply {what} only to"
            " the rows that are read"
        )
    position = " (the last position)" if index.endswith("-1:]") else ""
    return f"at {line}, apply {what} only to the part that is read: take {index}{position} of its input first"


def _index(row: Row) -> str | None:
    """Such as `[:, -1:]`, if all that was read is a slice that leaves the last dimension whole."""
    if not row["shape"] or row["first_read_byte"] is None or not all(size and size > 0 for size in row["shape"]):
        return None
    item = item_bytes(row["dtype"] or "")
    first, last, slices, elements = row["first_read_byte"] // item, row["last_read_byte"] // item, [], 1
    for dimension, size in enumerate(row["shape"]):
        stride = math.prod(row["shape"][dimension + 1 :])
        start, stop = first // stride % size, last // stride % size + 1
        slices.append(f"{start - size if start and stop == size else start or ''}:{'' if stop == size else stop}")
        elements *= stop - start
    if elements * item != row["read_bytes"] or slices[-1] != ":":
        return None
    return f"[{re.sub('(, :)+$', '', ', '.join(slices))}]"


def _release(rows: Sequence[Row]) -> str:
    names = [name.strip("`") for name in _names(rows)]
    variables = [name for name in names if name.isidentifier()]
    collections = [name.partition("[*]")[0] for name in names if name.endswith("[*]")]
    attributes = [name for name in names if not name.isidentifier() and not name.endswith("[*]")]
    parts = [f"del {', '.join(variables)}"] if variables else []
    parts += [f"set {words.listed(attributes)} to None"] if attributes else []
    is_filling = any(row["blocks"] > len(row["site_ids"]) for row in rows)  # several results of one line
    otherwise = ", or clear it if later code adds to it" if is_filling and variables else ""
    whole = [f"{', and '.join(parts)} {_when(rows[0])}{otherwise}"] if parts else []
    entries = f"remove or replace each entry of {words.listed(collections)} as soon as it has had its last use"
    return ", and ".join([*whole, entries] if collections else whole)


def can_be_fixed(row: Row) -> bool:
    """A variable cannot be deleted in the middle of the statement that last reads it."""
    peak, made, read = _own_lines(row)
    is_one_statement = read == peak != made and (row["peak_at"] or {}).get("phase") != "backward"
    return not (row["cause"] == "variable" and is_one_statement and not row["paths"][0].endswith("[*]"))


def _own_lines(row: Row) -> list[str | None]:
    """Where the variable's function was at the peak, the block's birth and its last read. A fix can go only there."""
    function = row["paths"][0].rpartition("(): ")[0] if row["paths"] else ""
    return [_frame_in(row[name], function) for name in ("peak_at", "made_at", "read_at")]


def _when(row: Row) -> str:
    peak, made, read = _own_lines(row)
    if row["is_long_lived"] and (row["made_at"] or {}).get("phase") != "forward" and (read or made):
        return f"after {read or made}"
    if (phase := (row["peak_at"] or {}).get("phase")) in ("backward", "optimizer"):
        return f"before {'the backward pass' if phase == 'backward' else 'optimizer.step()'}"
    if peak and peak == made:
        return f"before {peak} runs again"
    return f"before {peak}" if peak else "after its last use"


def _frame_in(site: Row | None, function: str) -> str | None:
    frames = (site or {}).get("frames") or []
    own = [frame for frame in frames if (frame["function"] or "").endswith(function or "<module>")]
    return words.where((own or frames[-1:])[0]) if frames else None


def _names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(f"`{path.rpartition('(): ')[2]}`" for path in keepers(rows)))


def _common_part(paths: Sequence[str]) -> str:
    """The module that has them all."""
    paths = [re.sub(r"\.\w+\.__self__", "", path) for path in paths]  # the shortest way can lead through a method
    steps = zip(*(_STEPS.split(path) for path in paths), strict=False)
    common = "".join(step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps)).removesuffix(".weight")
    return re.sub(r"(\[\*\])+$", "", common)


def _tensor(row: Row) -> str:
    return f"{row['dtype'] or 'a tensor'}{row['shape'] or ''}"


def _op(site: Row | None) -> str:
    return str((site or {}).get("op") or "the op").removeprefix("aten::")


def _library_call(site: Row) -> str | None:
    return site["call"] if site["call"] and "::" not in site["call"] else None


def _site(site: Row | None) -> str | None:
    if not site:
        return None
    return words.call_site(site) + (", in backward" if site["phase"] == "backward" else "")
