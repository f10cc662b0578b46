"""Resolve ranks, nodes and devices against a trace, and turn the other filters into parameters."""

import re
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text.units import format_ranks

_COLUMNS = {"ranks": "rank", "local_ranks": "local_rank", "nodes": "node", "hosts": "host", "pids": "pid"}
_MOST_CHECKED = 4  # names of modules
_AS_LISTS = ("op", "module", "phase", "category", "region", "dtype")


def resolve(inquiry: Inquiry) -> None:
    filters = inquiry.filters
    inquiry.parameters = dict.fromkeys([*FILTERS, "places"]) | filters
    for name in (*_AS_LISTS, *(f"exclude_{name}" for name in _AS_LISTS)):
        inquiry.parameters[name] = filters[name].split(",") if name in filters else None
    if "file" in filters or "line" in filters:
        inquiry.parameters |= {"file": filters.get("file", "").split(","), "line": filters.get("line", 0)}
    if filters.get("last_dimension") == "logits":
        _resolve_logits(inquiry)
    for name in [*(inquiry.parameters["module"] or ()), *(inquiry.parameters["exclude_module"] or ())][:_MOST_CHECKED]:
        _note_if_unknown(inquiry, name)
    select(inquiry)


def _note_if_unknown(inquiry: Inquiry, module: str) -> None:
    if not inquiry.rows("scope/module", name=module):
        there = [row["part"] for row in inquiry.rows("scope/parts")]
        inquiry.note(f"No module is called '{module}'. " + (f"There are: {_listed(there)}." if there else "None ran."))


def _resolve_logits(inquiry: Inquiry) -> None:
    found = inquiry.rows("scope/output_width")
    if not found:
        raise MemtraceError(
            "The trace does not show the model's last layer, so it cannot tell which tensors are logits. "
            "Give their width, as in --last-dimension 32000."
        )
    inquiry.filters["last_dimension"] = inquiry.parameters["last_dimension"] = found[0]["width"]
    inquiry.note(f"Logits are taken to be the tensors that are as wide as the output of {found[0]['module']}.")


def select(inquiry: Inquiry) -> None:
    inquiry.parameters["process_ids"] = _processes(inquiry)
    if "devices" in CATALOG[inquiry.name].filters:
        inquiry.parameters["places"] = _places(inquiry)
    # Both have turned "the last" into a number.
    inquiry.parameters |= {name: inquiry.filters.get(name) for name in ("ranks", "devices")}


def _processes(inquiry: Inquiry) -> list[int] | None:
    """None selects every process."""
    asked = [name for name in inquiry.filters if name.removeprefix("exclude_") in _COLUMNS]
    if not asked:
        return None
    everyone = selected = inquiry.rows("scope/processes")
    for name in asked:
        column = _COLUMNS[name.removeprefix("exclude_")]
        values = set(_known(inquiry, name, sorted({row[column] for row in everyone} - {None})))
        selected = [row for row in selected if (row[column] in values) != name.startswith("exclude_")]
    if not selected:
        inquiry.note("No process of the trace satisfies all of the filters.")
    return [row["process_id"] for row in selected]


def _known(inquiry: Inquiry, name: str, present: list[Any]) -> list[Any]:
    """The filter's values that the trace has. A negative number counts from the last."""
    noun = FILTERS[name.removeprefix("exclude_")].noun
    values = inquiry.filters[name] = [_from_last(value, present) for value in inquiry.filters[name]]
    unknown = set(values) - set(present)
    if not unknown:
        return values
    there = f"Its {noun}s are {_listed(present)}." if present else f"It records no {noun}."
    message = f"The trace has no {noun} {_listed(sorted(unknown))}. {there}"
    too_few = inquiry.name == "compare" and len(values) == 2
    if not name.startswith("exclude_") and (unknown == set(values) or too_few):
        raise MemtraceError(" ".join([message, "Name one of those, or none.", *inquiry.database.notes[:1]]))
    inquiry.note(message)
    return [value for value in values if value not in unknown]


def _from_last(value: Any, present: list[Any]) -> Any:
    return present[value] if isinstance(value, int) and -len(present) <= value < 0 else value


def _listed(values: list[Any]) -> str:
    if isinstance(values[0], int):
        return format_ranks(values)
    return ", ".join(values[:8]) + (f" and {len(values) - 8:,} more" if len(values) > 8 else "")


def _places(inquiry: Inquiry) -> list[str]:
    """Physical GPUs by their gpu_id, and `cpu` or `pinned`."""
    everywhere = inquiry.rows("scope/devices")
    ids = inquiry.parameters["process_ids"]
    chosen = set(ids or ())
    visible = [row for row in everywhere if ids is None or row["process_id"] in chosen]
    if "devices" in inquiry.filters:
        places = _named(inquiry, "devices", everywhere, visible)
    else:
        places = {row["place"] for row in visible if row["is_gpu"] and row["used"]}
        inquiry.scope = "on each GPU" if places else "on the CPU"
        if inquiry.name == "leaks":
            places, inquiry.scope = places | {"cpu", "pinned"}, "on any device"
        places = places or {"cpu"}
    if "exclude_devices" in inquiry.filters:
        excluded = _named(inquiry, "exclude_devices", everywhere, visible)
        if "devices" not in inquiry.filters and "cuda" in inquiry.filters["exclude_devices"]:
            places, inquiry.scope = {"cpu"}, "on the CPU"
        places -= excluded
        if not places:
            inquiry.note("Every device in use was excluded.")
    return sorted(places)


def _named(inquiry: Inquiry, name: str, everywhere: list[Row], visible: list[Row]) -> set[str]:
    ordinals = sorted({int(row["device"][5:]) for row in everywhere if row["is_gpu"]})
    devices = inquiry.filters[name] = [
        f"cuda:{_from_last(int(device[5:]), ordinals)}" if device.startswith("cuda:") else device
        for device in inquiry.filters[name]
    ]
    unknown = [device for device in devices if device not in ("cpu", "pinned") and not places_of(device, everywhere)]
    if unknown:
        lacking = "GPU" if unknown == ["cuda"] else _listed(unknown)
        message = f"The trace has no {lacking}. {_devices_there(everywhere, ordinals)}"
        if name == "devices" and (unknown == devices or (inquiry.name == "compare" and len(devices) == 2)):
            raise MemtraceError(f"{message} Name one of those, or none.")
        inquiry.note(message)
    return {place for device in devices for place in places_of(device, visible)}


def places_of(device: str, rows: list[Row]) -> set[str]:
    if device in ("cpu", "pinned"):
        return {device}
    if re.match("GPU-|MIG-", device):
        return {row["place"] for row in rows if (row["gpu_uuid"] or "").lower().startswith(device.lower())}
    return {row["place"] for row in rows if row["device"] == device or (device == "cuda" and row["is_gpu"])}


def _devices_there(everywhere: list[Row], ordinals: list[int]) -> str:
    if not ordinals:
        return "The job used no GPU: its only device is cpu."
    there = f"Its devices are {_listed([f'cuda:{ordinal}' for ordinal in ordinals])} and cpu."
    if len(gpus := places_of("cuda", everywhere)) > len(ordinals):
        there += f" Its processes give those names to {len(gpus)} different GPUs, which a rank or a UUID tells apart."
    return there
