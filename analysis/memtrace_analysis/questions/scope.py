"""Resolve ranks, nodes and devices against a trace, and turn the other filters into parameters."""

from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.filters import COMMA_SEPARATED, FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_ranks

_COLUMNS = {"ranks": "rank", "local_ranks": "local_rank", "nodes": "node", "hosts": "host", "pids": "pid"}
# A collective can be on the CPU, and the allocation that fails can be the first on its GPU.
_ON_ANY_DEVICE = ("collectives", "failure", "host_memory", "rpc", "settings")


def resolve(inquiry: Inquiry) -> None:
    filters = inquiry.filters
    lists = {name: filters[name].split(",") for name in filters.keys() & COMMA_SEPARATED}
    inquiry.parameters = dict.fromkeys([*FILTERS, "device_keys"]) | filters | lists
    if "file" in filters or "line" in filters:
        inquiry.parameters |= {"file": lists.get("file", [""]), "line": filters.get("line", 0)}
    if lists.get("region") == ["logits"] and "last_dimension" not in filters:
        # A call site that makes logits can make other tensors too, such as autocast's copy of the weight.
        widths = {row["width"] for row in inquiry.rows("details/output_layers")}
        inquiry.parameters["last_dimension"] = widths.pop() if len(widths) == 1 else None
    select(inquiry)


def select(inquiry: Inquiry) -> None:
    inquiry.parameters["process_ids"] = _processes(inquiry)
    is_named = "devices" in inquiry.filters or "exclude_devices" in inquiry.filters
    if is_named or inquiry.name not in _ON_ANY_DEVICE:
        inquiry.parameters["device_keys"] = _device_keys(inquiry)
    # By now a negative number, which counts from the last, has been replaced in the filters.
    inquiry.parameters |= {name: inquiry.filters.get(name) for name in ("ranks", "devices")}


def selected(inquiry: Inquiry, rows: list[Row]) -> list[Row]:
    """The rows of the processes that the question selects."""
    ids = inquiry.parameters["process_ids"]
    chosen = set(ids or ())
    return [row for row in rows if ids is None or row["process_id"] in chosen]


def device_key(row: Row) -> str:
    """As the macro `_device_key`."""
    return str(row["device"] if row["gpu_id"] is None else row["gpu_id"])


def only(row: Row) -> dict[str, Any]:
    """The parameters that narrow a query to the process and device of `row`."""
    return {"process_ids": [row["process_id"]], "device_keys": [device_key(row)]}


def _processes(inquiry: Inquiry) -> list[int] | None:
    """None selects every process."""
    asked = [name for name in inquiry.filters if name.removeprefix("exclude_") in _COLUMNS]
    if not asked:
        return None
    everyone = matching = inquiry.rows("scope/processes")
    for name in asked:
        column, noun = _COLUMNS[name.removeprefix("exclude_")], FILTERS[name.removeprefix("exclude_")].noun
        present = sorted({row[column] for row in everyone} - {None})
        inquiry.filters[name] = [_from_last(value, present) for value in inquiry.filters[name]]
        values = set(inquiry.filters[name])
        known = f"Its {noun}s are {_listed(present)}." if present else f"It records no {noun}."
        if unknown := sorted(values - set(present)):
            _report_unknown(inquiry, name, unknown, f"The trace has no {noun} {_listed(unknown)}. {known}")
        matching = [row for row in matching if (row[column] in values) != name.startswith("exclude_")]
    if not matching:
        inquiry.note("No process of the trace satisfies all of the filters.")
    return [row["process_id"] for row in matching]


def _report_unknown(inquiry: Inquiry, name: str, unknown: list[Any], message: str) -> None:
    """It is an error if too few of the filter's values are left, and otherwise a note."""
    values = inquiry.filters[name]
    too_few = set(unknown) == set(values) or (inquiry.name == "compare" and len(values) == 2)
    if too_few and not name.startswith("exclude_"):
        raise MemtraceError(" ".join([message, "Name one of those, or none.", *inquiry.database.notes[:1]]))
    inquiry.note(message)


def _from_last(value: Any, present: list[Any]) -> Any:
    return present[value] if isinstance(value, int) and -len(present) <= value < 0 else value


def _listed(values: list[Any]) -> str:
    return format_ranks(values) if isinstance(values[0], int) else words.listed(values, most=9)


def _device_keys(inquiry: Inquiry) -> list[str]:
    """Physical GPUs by their gpu_id, and `cpu` or `pinned`."""
    devices = inquiry.rows("scope/devices")
    if "devices" in inquiry.filters:
        keys = _named(inquiry, "devices", devices)
    else:
        keys = {device_key(row) for row in selected(inquiry, devices) if row["gpu_id"] is not None and row["used"]}
        if inquiry.name == "leaks":
            keys, inquiry.scope = keys | {"cpu", "pinned"}, "on any device"
        elif keys:
            inquiry.scope = "on each GPU"
        if not keys or "cuda" in inquiry.filters.get("exclude_devices", ()):
            keys, inquiry.scope = {"cpu"}, "on the CPU"
    if "exclude_devices" in inquiry.filters:
        keys -= _named(inquiry, "exclude_devices", devices)
        if not keys:
            inquiry.note("Every device in use was excluded.")
    return sorted(keys)


def _named(inquiry: Inquiry, name: str, devices: list[Row]) -> set[str]:
    ordinals = sorted({int(row["device"][5:]) for row in devices if row["gpu_id"] is not None})
    asked = inquiry.filters[name] = [
        f"cuda:{_from_last(int(device[5:]), ordinals)}" if device.startswith("cuda:") else device
        for device in inquiry.filters[name]
    ]
    if unknown := [device for device in asked if not keys_of(device, devices)]:
        lacking = "GPU" if unknown == ["cuda"] else _listed(unknown)
        _report_unknown(inquiry, name, unknown, f"The trace has no {lacking}. {_describe_devices(devices, ordinals)}")
    visible = selected(inquiry, devices)
    return {key for device in asked for key in keys_of(device, visible)}


def keys_of(device: str, rows: list[Row]) -> set[str]:
    if device in ("cpu", "pinned"):
        return {device}
    if device.startswith(("GPU-", "MIG-")):
        return {device_key(row) for row in rows if (row["gpu_uuid"] or "").lower().startswith(device.lower())}
    return {device_key(row) for row in rows if device in (row["device"], row["device"].partition(":")[0])}


def _describe_devices(devices: list[Row], ordinals: list[int]) -> str:
    if not ordinals:
        return "The job used no GPU: its only device is cpu."
    text = f"Its devices are {_listed([*(f'cuda:{ordinal}' for ordinal in ordinals), 'cpu'])}."
    if len(gpus := keys_of("cuda", devices)) > len(ordinals):
        text += f" Its processes use those names for {len(gpus)} different GPUs: a rank or a UUID selects one."
    return text
