"""What nvidia-smi counts on each GPU, process by process."""

from collections import defaultdict

from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers.holdings import gpu_name
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_PARTS = ("tensors", "cache", "context", "libraries", "unmapped", "foreign", "unattributed")


def answer(inquiry: Inquiry) -> list[Section]:
    gpus = {row["gpu_id"]: row for row in inquiry.rows("details/outside")}
    when = instants.look(inquiry)
    is_sampled = any(gpu["used_bytes"] is not None for gpu in gpus.values())
    at_moment = inquiry.moment != "gpu_peak" and is_sampled
    ledgers, categories = defaultdict(list), defaultdict(dict)  # type: ignore[var-annotated]
    for row in inquiry.answer_with("breakdown", at_moment=at_moment):
        ledgers[row["gpu_id"]].append(row)
    for row in inquiry.rows("details/categories", process_ids=None if ledgers else inquiry.parameters["process_ids"]):
        categories[row["gpu_id"]][row["category"]] = row["bytes"]
    if not ledgers:
        inquiry.note('No GPU was in use here, so there is no ledger. For the CPU ask "top allocations by category".')
        return []
    if inquiry.parameters["process_ids"] is not None:
        inquiry.note("The ranks choose the GPUs. Each ledger lists every process on its GPU, so that it adds up.")
    if inquiry.moment != "gpu_peak" and not is_sampled:
        inquiry.note("Without NVML there is a ledger only at the peak, so that is shown.")
    sample = f"in the sample nearest to {when.replace('at ', '', 1)}" if at_moment else "in its fullest NVML sample"
    groups = layout.alike(list(ledgers.values()), len, lambda ledger: [_sum(ledger, part) for part in _PARTS])
    groups.sort(key=lambda group: -_sum(group[0], *_PARTS))
    most = inquiry.filters.get("limit", layout.MOST_SECTIONS)
    sections = []
    for ledger, *others in groups[:most]:
        gpu_id = ledger[0]["gpu_id"]
        section = _section(ledger, gpus.get(gpu_id, ledger[0]), sample)
        if categories[gpu_id]:
            section.lines.append(f"Tensors {when}: {layout.amounts(categories[gpu_id])}.")
        if others:
            users = layout.whose([row for other in others for row in other])
            section.lines.append(f"Alike, within 5%: {count(len(others), 'more GPU')}, of {users}.")
        sections.append(section)
    if len(groups) > most:
        inquiry.note(f"The tables leave out {count(sum(map(len, groups[most:])), 'emptier GPU')}; the rows have them.")
    if inquiry.filters.get("at") == "end":
        from memtrace_analysis.questions.answers.fragmentation import what_pins_the_cache

        sections += what_pins_the_cache(inquiry)
    return sections


def _sum(rows: list[Row], *parts: str) -> int:
    return sum(row["bytes"] or 0 for row in rows if row["part"] in parts)


def _section(ledger: list[Row], gpu: Row, sample: str) -> Section:
    processes: dict[object, Row] = {}
    for row in ledger:
        process = processes.setdefault(
            (row["process_id"], row["pid"]), row | {f"{part}_bytes": None for part in _PARTS}
        )
        process[f"{row['part']}_bytes"] = (
            (process[f"{row['part']}_bytes"] or 0) + row["bytes"] if row["bytes"] else None
        )
        process["total_bytes"] = process.get("total_bytes", 0) + (row["bytes"] or 0)
        process["outsider"] = row["pid"] or 0 if row["process_id"] is None else None
    rows = layout.merged(
        [row for row in processes.values() if row["total_bytes"]], ["outsider"], [f"{part}_bytes" for part in _PARTS]
    )
    cells: layout.Cells = {"process": _process, **{part: f"{part}_bytes" for part in (*_PARTS, "total")}}
    capacity = f" of {format_size(gpu['total_bytes'])}" if gpu.get("total_bytes") else ""
    used = f"{format_size(_sum(ledger, *_PARTS))}{capacity}"
    is_sampled = gpu.get("used_bytes") is not None
    title = f"{used} in use {sample}" if is_sampled else f"{used} accounted for at its peak"
    section = layout.table(f"{gpu_name(gpu, ledger)}: {title}", rows, cells)
    if len(rows) > 1:
        section.lines.append(f"In all: {layout.amounts({part: _sum(ledger, part) for part in _PARTS})}.")
    if estimated := list(dict.fromkeys(row["part"] for row in ledger if row["estimated"] and row["bytes"])):
        section.lines.append(f"Estimated: {', '.join(estimated)}.")
    if _sum(ledger, "unmapped"):
        section.lines.append(
            "What is unmapped is a MemPool's, as in vLLM's sleep mode: PyTorch counts it, and the GPU does not."
        )
    if not is_sampled:
        section.lines.append("Without NVML, contexts, libraries and other jobs are unknown.")
    return section


def _process(row: layout.Row) -> str:
    if row["process_id"] is not None:
        return layout.whose(row.get("members", [row]))
    return f"pid {row['pid']}" if row["pid"] is not None else "no process"
