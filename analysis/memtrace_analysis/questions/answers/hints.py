"""What a list of the live blocks at one time does not show, and the user probably wants to know."""

from memtrace_analysis.questions import scope
from memtrace_analysis.questions.answers import describe, groupings, rates
from memtrace_analysis.questions.catalog import BLOCK_FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MOST = 4
_CODE_FILTERS = {"line", "file", "call", "op", "module", "category", "dtype", "last_dimension", "region"}
_TENSOR_FILTERS = {"dtype", "exclude_dtype", "last_dimension"}  # which totals by call site cannot apply
_UNFILTERED = dict.fromkeys(BLOCK_FILTERS)
_MAX_SCANNED_EVENTS = 20_000_000  # for a figure that nobody asked for
_STATE = ["parameter", "gradient", "optimizer_state"]


def nothing_live(inquiry: Inquiry, at: str) -> None:
    note = f"No allocation that matches is live {at.replace('its', 'the')}."
    if inquiry.filters.get("category") == "kv_cache" and not inquiry.rows("details/site_totals"):
        note = (
            "This job holds no key-value cache that memtrace recognises: those of Transformers, and classes called "
            "KVCache. If it has another kind, ask about its line or module."
        )
    elif inquiry.filters.keys() & BLOCK_FILTERS == {"module"}:
        note += " A weight that modules share, such as a tied embedding, counts under the first of them."
    elif "min_bytes" in inquiry.filters and (made := inquiry.rows("details/site_totals")):
        largest = max(row["largest_bytes"] or 0 for row in made)
        note += f" The largest single block at any time was {format_size(largest)}."
    inquiry.note(note)


def unsaved_activations(inquiry: Inquiry) -> list[Section]:
    """In inference, what people call activations is freed at once, and so has another category."""
    if "activation" not in (asked := inquiry.parameters["category"] or []) or "temporary" in asked:
        return []
    saved, freed = (
        inquiry.rows("details/site_totals", category=[category], phase=["forward"])
        for category in ("activation", "temporary")
    )
    if not freed or sum(row["bytes"] for row in saved) > freed[0]["bytes"] / 100:
        return []
    peaks = own_peaks(inquiry, [freed[0]["process_id"]], category=["temporary"], phase=["forward"])
    most = f": at most {format_size(max(peaks.values()))} at once" if peaks else ""
    line = (
        f"Almost nothing is saved for a backward pass, so the forward pass's tensors have the category temporary{most}."
    )
    return [Section("", lines=[line])]


def unknown_shapes(inquiry: Inquiry) -> None:
    if _TENSOR_FILTERS.isdisjoint(inquiry.filters) and inquiry.group_by not in ("dtype", "shape"):
        return
    what = "shape" if "last_dimension" in inquiry.filters or inquiry.group_by == "shape" else "dtype"
    rows = inquiry.rows("details/categories", **dict.fromkeys(_TENSOR_FILTERS))
    unknown, total = (
        sum(row[c] for row in rows if row["category"] != "workspace") for c in (f"without_{what}", "bytes")
    )
    if unknown > total / 100:
        inquiry.note(
            f"The {what} of {format_size(unknown)} ({layout.share(unknown, total)}) is unknown: no op was seen to "
            "return it. That happens in compiled code, and in traces from other tools."
        )


def split_by_category(inquiry: Inquiry, totals: list[Row]) -> list[str]:
    """What a selection is for or, if it is part of one category, how large a part."""
    here = scope.only(totals[0]) | {"process_ids": [row["process_id"] for row in totals]}
    if len(asked := inquiry.parameters["category"] or []) != 1:
        parts = describe.by_category(inquiry, **here)
        return [f"By category: {layout.amounts(parts)}."] if len(parts) > 1 else []
    if inquiry.filters.keys() & BLOCK_FILTERS == {"category"}:
        return []
    whole = describe.by_category(inquiry, **here, **_UNFILTERED)[asked[0]]
    share = layout.share(sum(row["selected_bytes"] for row in totals), whole)
    return [f"That is {share} of the {format_size(whole)} of category {asked[0]}."]


def cache(inquiry: Inquiry, totals: list[Row]) -> list[str]:
    """Whoever asks what is left is often looking at nvidia-smi."""
    if inquiry.filters.get("at") != "end" and "after" not in inquiry.filters:
        return []
    reserved = {layout.device_of(row): row["reserved_bytes"] or 0 for row in inquiry.rows("details/cache")}
    idle = sum(max(reserved.get(layout.device_of(row), 0) - (row["allocated_bytes"] or 0), 0) for row in totals)
    return (
        [f"The allocator keeps about {format_size(idle)} more as cache, which nvidia-smi counts too."] if idle else []
    )


def tensor_kinds(inquiry: Inquiry) -> list[Section]:
    """Logits and their copies are seldom all live at once."""
    if "last_dimension" not in inquiry.filters and inquiry.filters.get("region") != "logits":
        return []
    rows = inquiry.rows("details/tensor_kinds", category=None, exclude_category=None)
    cells = layout.columns("bytes", {"tensor": groupings.tensor}, "op", "module", "phase")
    cells["library line"] = groupings.library_line
    return [layout.table("The largest kinds of such tensor, at any time", rows, cells)] if rows else []


def over_the_run(inquiry: Inquiry, sections: list[Section], made: list[Row], shown: int | None) -> list[Section]:
    """Add a selection's own peak, its total and what it leaves behind. `shown` is its size at another time."""
    if not made or _CODE_FILTERS.isdisjoint(inquiry.filters):
        return sections
    rows = layout.merged(made, (), ["bytes"], always=True)[:_MOST]
    processes = [row["process_id"] for row in rows]
    peaks = own_peaks(inquiry, processes) if shown is not None else {}
    ends = inquiry.rows("details/totals", gpu_moment="end", host_moment="end", oom_id=None, process_ids=processes)
    left = {layout.device_of(row): row["selected_bytes"] for row in ends}
    lines = []
    for row in rows:
        key = layout.device_of(row)
        parts = [f"at most {format_size(peaks[key])} at once"] if key in peaks else []
        parts.append(f"{format_size(left.get(key, 0))} live at the end")
        if not any(map(inquiry.parameters.get, _TENSOR_FILTERS)):
            total = f"{count(row['blocks'], 'allocation')} totalling {format_size(row['bytes'])}"
            total += " while those modules ran" if "module" in inquiry.filters else ""
            parts.append(f"{total}, the largest {format_size(row['largest_bytes'])}")
        lines.append(f"{layout.capitalised(words.whose(row['members']))}: {'; '.join(parts)}.")
    whole = Section("The selection over the whole run", lines=lines)
    is_the_answer = inquiry.moment == "gpu_peak" and max(peaks.values(), default=0) > 2 * (shown or 0)
    return [whole, *sections] if is_the_answer else [*sections, whole]


def categories(inquiry: Inquiry, device: Row | None) -> list[Section]:
    """For an answer about categories: those that are absent, their ratio, and the size of the whole model."""
    asked, per = inquiry.parameters["category"] or [], inquiry.filters.get("per")
    if device is None or (inquiry.group_by != "category" and asked != ["parameter"] and not per):
        return []
    held = describe.by_category(inquiry, **scope.only(device))
    wanted = _STATE if per == "parameter" and not asked else asked
    absent = {
        category: own_peaks(inquiry, [device["process_id"]], category=[category]).get(layout.device_of(device), 0)
        for category in wanted
        if category not in held and len(wanted) > 1
    }
    lines = []
    for category, most in absent.items():
        otherwise = f"; at another time {format_size(most)} is" if most else ", or at any other time"
        lines.append(f"Nothing of category {category} is live then{otherwise}.")
    if len(asked) == 2 and len(held) == 2:
        (larger, high), (smaller, low) = held.items()
        lines.append(f"On {words.whose([device])}, {larger} takes {describe.times(high, low)} {smaller}.")
    models = inquiry.rows("details/models")
    if per:
        lines.append(rates.sentence(inquiry, models, held, absent, device))
    lines += [_model(inquiry, model, len(models)) for model in models[:_MOST]]
    return [Section("", lines=lines)] if lines else []


def own_peaks(inquiry: Inquiry, processes: list[int], **parameters: object) -> dict[tuple[int, str], int]:
    recorded = inquiry.database.run.processes
    if sum(recorded[process].heartbeat.get("seq") or 0 for process in processes) > _MAX_SCANNED_EVENTS:
        return {}
    found = inquiry.rows("details/own_peaks", process_ids=processes, **parameters)
    return {layout.device_of(row): row["bytes"] for row in found}


def _model(inquiry: Inquiry, model: Row, models: int) -> str:
    line = f"{model['name']} has {format_size(model['parameter_bytes'])} of parameters, unsharded"
    if (number := model["parameters"]) is not None:
        line += f": {rates.figure(number)}"
        if model["trainable_parameters"] != number:
            line += f", of which {rates.figure(model['trainable_parameters'])} are trained"
    if model["wrapper"] not in ("fsdp", "ddp") or models > 1:
        return f"{line}."
    held = describe.by_category(inquiry, **_UNFILTERED, process_ids=[model["process_id"]])
    if model["wrapper"] == "fsdp" and (parameters := held.get("parameter")):
        portion = layout.share(parameters, model["parameter_bytes"])
        return f"{line}. Under FSDP, rank {model['rank']} holds {format_size(parameters)} ({portion}) at this time."
    if model["wrapper"] == "ddp" and (buckets := held.get("communication")):
        return f"{line}. DDP adds buckets for the gradients: they are the {format_size(buckets)} of communication."
    return f"{line}."
