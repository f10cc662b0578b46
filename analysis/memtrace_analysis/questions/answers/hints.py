"""What a list of holders at one instant does not show, and the asker probably wants to know."""

from memtrace_analysis.questions.answers import holdings, rates
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MOST = 4
_OF_CODE = {"line", "file", "call", "op", "module", "category", "dtype", "last_dimension", "region"}
_BEYOND_SITES = {"dtype", "exclude_dtype", "last_dimension"}
_MOST_SCANNED_EVENTS = 20_000_000  # for a figure that nobody asked for
_STATE = ("parameter", "gradient", "optimizer_state")


def nothing_live(inquiry: Inquiry, when: str, lifetimes: list[Row]) -> None:
    note = f"No allocation that matches is live {when.replace('its', 'the')}."
    if "min_bytes" in inquiry.filters and (sites := lifetimes or inquiry.rows("details/lifetime")):
        largest = max(row["largest_bytes"] or 0 for row in sites)
        note += f" The largest single block at any time was {format_size(largest)}."
    if inquiry.filters.get("category") == "kv_cache" and not lifetimes:
        note = (
            "This job holds no key-value cache at any time, as far as memtrace knows one: those of Transformers, and "
            "classes called KVCache. For another, ask about its line or module."
        )
    inquiry.note(note)


def unknown_forms(inquiry: Inquiry) -> None:
    filters = inquiry.filters
    what = "shape" if "last_dimension" in filters or inquiry.group_by == "shape" else "dtype"
    if _BEYOND_SITES.isdisjoint(filters) and inquiry.group_by not in ("dtype", "shape"):
        return
    (found,) = inquiry.rows("details/unknown_forms")
    if (unknown := found[f"without_{what}"]) > found["bytes"] / 100:
        inquiry.note(
            f"The {what} of {format_size(unknown)} ({layout.share(unknown, found['bytes'])}) is unknown: no op was "
            "seen to return it, as in compiled code and in traces of other tools."
        )


def split_by_category(inquiry: Inquiry, totals: list[Row]) -> list[str]:
    """What a selection is for or, if it is part of one category, how large a part."""
    chosen, category = inquiry.parameters["process_ids"], inquiry.filters.get("category", ",")
    processes = [row["process_id"] for row in totals if chosen is None or row["process_id"] in chosen]
    if "," not in category:
        if not (others := inquiry.filters.keys() & set(inquiry.selection) - {"category"}):
            return []
        whole = _categories(inquiry, totals[0], process_ids=processes, **dict.fromkeys({*others, "file"}))[category]
        share = layout.share(sum(row["selected_bytes"] for row in totals), whole)
        return [f"That is {share} of the {format_size(whole)} of category {category}."]
    parts = _categories(inquiry, totals[0], process_ids=processes)
    return [f"By category: {layout.amounts(parts)}."] * (len(parts) > 1)


def cache(inquiry: Inquiry, totals: list[Row]) -> list[str]:
    """Whoever asks what is left is often looking at nvidia-smi."""
    if inquiry.filters.get("at") != "end" and "after" not in inquiry.filters:
        return []
    held = {(row["process_id"], row["device"]): row["allocated_bytes"] or 0 for row in totals}
    found = (row for row in inquiry.rows("details/cache") if (row["process_id"], row["device"]) in held)
    idle = sum(max((row["reserved_bytes"] or 0) - held[row["process_id"], row["device"]], 0) for row in found)
    return [f"The allocator keeps about {format_size(idle)} more as cache, which nvidia-smi counts too."] * bool(idle)


def forms(inquiry: Inquiry) -> list[Section]:
    """Logits and their copies are seldom all live at once."""
    rows = inquiry.rows("details/forms") if "last_dimension" in inquiry.filters else []
    cells: layout.Cells = {"size": "bytes", "tensor": holdings.form, "op": "op", "module": "module", "phase": "phase"}
    cells |= {"library line": holdings.library_line}
    return [layout.table("Each kind of such tensor, at any time", rows, cells)] * bool(rows)


def lifetime(inquiry: Inquiry, lifetimes: list[Row], at_device_peak: bool) -> list[Section]:
    """For a selection of code or a category: its own peak, its total and what it leaves behind."""
    if not lifetimes or _OF_CODE.isdisjoint(inquiry.filters):
        return []
    rows = layout.merged(lifetimes, (), ("bytes",), always=True)[:_MOST]
    processes = [row["process_id"] for row in rows]
    peaks = _own_peaks(inquiry, processes) if at_device_peak else {}
    with inquiry.aside():
        inquiry.database = inquiry.whole
        ends = inquiry.rows("details/totals", gpu_moment="end", host_moment="end", oom_id=None, process_ids=processes)
    left = {(row["process_id"], row["device"]): row["selected_bytes"] for row in ends}
    lines = []
    for row in rows:
        key = row["process_id"], row["device"]
        parts = [f"at most {format_size(peaks[key])} at once"] if key in peaks else []
        parts.append(f"{format_size(left.get(key, 0))} live at the end")
        if _BEYOND_SITES.isdisjoint(inquiry.filters):
            made = f"{count(row['blocks'], 'allocation')} totalling {format_size(row['bytes'])}"
            while_running = " while those modules ran" * ("module" in inquiry.filters)
            parts.append(f"{made}{while_running}, the largest {format_size(row['largest_bytes'])}")
        lines.append(f"{layout.capitalised(layout.whose(row['members']))}: {'; '.join(parts)}.")
    return [Section("The selection over the whole run", lines=lines)]


def categories(inquiry: Inquiry, place: Row | None) -> list[Section]:
    """Beside categories: those that are absent, their ratio, and the size of the whole model."""
    asked = inquiry.parameters["category"] or []
    if place is None or (inquiry.group_by != "category" and asked != ["parameter"] and "per" not in inquiry.filters):
        return []
    own = [place["process_id"]]
    held = _categories(inquiry, place, process_ids=own)
    wanted = asked or list(_STATE) * (inquiry.filters.get("per") == "parameter")
    absent = {
        category: _own_peaks(inquiry, own, category=[category]).get((place["process_id"], place["device"]), 0)
        for category in wanted
        if category not in held and len(wanted) > 1
    }
    lines = [
        f"Nothing of category {category} is live at this instant"
        + (f"; at another, {format_size(most)} is." if most else ", or at any other.")
        for category, most in absent.items()
    ]
    if len(asked) == 2 and len(held) == 2:
        (larger, high), (smaller, low) = held.items()
        lines.append(f"On {layout.whose([place])}, {larger} takes {holdings.times(high, low)} {smaller}.")
    models = inquiry.rows("details/models")
    if "per" in inquiry.filters:
        lines.append(rates.sentence(inquiry, models, held, absent, place))
    lines += [_model(inquiry, model, len(models)) for model in models[:_MOST]]
    return [Section("", lines=lines)] if lines else []


def _categories(inquiry: Inquiry, place: Row, **parameters: object) -> dict[str, int]:
    here = [place["device"] if place["gpu_id"] is None else str(place["gpu_id"])]
    return {row["category"]: row["bytes"] for row in inquiry.rows("details/categories", places=here, **parameters)}


def _own_peaks(inquiry: Inquiry, processes: list[int], **parameters: object) -> dict[tuple[int, str], int]:
    recorded = inquiry.database.run.processes
    if sum(recorded[process].heartbeat.get("seq") or 0 for process in processes) > _MOST_SCANNED_EVENTS:
        return {}
    found = inquiry.rows("details/own_peaks", process_ids=processes, **parameters)
    return {(row["process_id"], row["device"]): row["bytes"] for row in found}


def _model(inquiry: Inquiry, model: Row, models: int) -> str:
    line = f"{model['name']} has {format_size(model['parameter_bytes'])} of parameters, unsharded"
    if (number := model["parameters"]) is not None:
        trained = model["trainable_parameters"]
        line += f": {rates.figure(number)}" + f", of which {rates.figure(trained)} are trained" * (trained != number)
    if model["wrapper"] not in ("fsdp", "ddp") or models > 1:
        return f"{line}."
    unfiltered = dict.fromkeys(inquiry.selection) | {"process_ids": [model["process_id"]]}
    held = {row["category"]: row["bytes"] for row in inquiry.rows("details/categories", **unfiltered)}
    if model["wrapper"] == "fsdp" and (parameters := held.get("parameter")):
        portion = layout.share(parameters, model["parameter_bytes"])
        return f"{line}. Under FSDP, rank {model['rank']} holds {format_size(parameters)} ({portion}) at this instant."
    if model["wrapper"] == "ddp" and (buckets := held.get("communication")):
        return f"{line}. DDP adds buckets for the gradients: they are the {format_size(buckets)} of communication."
    return f"{line}."
