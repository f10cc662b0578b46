"""What nvidia-smi counts on each GPU, process by process."""

from memtrace_analysis.questions import when
from memtrace_analysis.questions.answers import describe, fragmentation
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_PARTS = ("tensors", "cache", "context", "libraries", "unmapped", "foreign", "unattributed")


def answer(inquiry: Inquiry) -> list[Section]:
    peaks = {row["gpu_id"]: row for row in inquiry.rows("details/gpu_peaks")}
    at = when.look(inquiry)
    at_moment = inquiry.moment != "gpu_peak" and any(gpu["used_bytes"] is not None for gpu in peaks.values())
    by_gpu = layout.grouped(inquiry.answer_with("breakdown", at_moment=at_moment), lambda row: row["gpu_id"])
    if not by_gpu:
        inquiry.note('No GPU was in use here. For the CPU, ask "top allocations by category".')
        return []
    if inquiry.parameters["process_ids"] is not None:
        inquiry.note("The ranks select the GPUs. Each table lists every process on its GPU, so that it adds up.")
    if inquiry.moment != "gpu_peak" and not at_moment:
        inquiry.note("Without NVML the breakdown is known only at the peak, so that is shown.")
    sample = f"in the sample nearest to {at.removeprefix('at ')}" if at_moment else "in its highest NVML sample"
    categories = layout.grouped(inquiry.rows("details/categories", process_ids=None), lambda row: row["gpu_id"])

    def section(gpu: Row) -> Section:
        made = _section(gpu, sample)
        if held := {row["category"]: row["bytes"] for row in categories[gpu["gpu_id"]]}:
            made.lines.append(f"Tensors {at}: {layout.amounts(held)}.")
        return made

    gpus = [peaks.get(gpu_id, rows[0]) | _sums(rows) | {"members": rows} for gpu_id, rows in by_gpu.items()]
    sections = describe.each_device(
        inquiry,
        sorted(gpus, key=lambda gpu: -gpu["sum_bytes"]),
        section,
        lambda gpu: len(gpu["members"]),
        lambda gpu: [gpu[f"{part}_bytes"] or 0 for part in _PARTS],
        inquiry.filters.get("limit", layout.MAX_SECTIONS),
    )
    if inquiry.filters.get("at") == "end" and (cache := inquiry.rows("fragmentation", limit=None)):
        sections += fragmentation.sections(inquiry, cache, "at the end")  # why empty_cache() would not return it all
    return sections


def _sums(rows: list[Row]) -> Row:
    sums = {f"{part}_bytes": sum(row["bytes"] or 0 for row in rows if row["part"] == part) for part in _PARTS}
    return {name: size or None for name, size in sums.items()} | {"sum_bytes": sum(sums.values())}


def _section(gpu: Row, sample: str) -> Section:
    rows, sizes = gpu["members"], [f"{part}_bytes" for part in _PARTS]
    by_process = layout.grouped(rows, lambda row: (row["process_id"], row["pid"])).values()
    processes = [own[0] | _sums(own) | {"outsider": _outsider(own[0])} for own in by_process]
    shown = layout.merged([row for row in processes if row["sum_bytes"]], ["outsider"], sizes)
    process: layout.Cells = {"process": lambda row: row["outsider"] or words.whose(layout.members(row))}
    capacity = f" of {format_size(gpu['total_bytes'])}" if gpu.get("total_bytes") else ""
    is_sampled = gpu.get("used_bytes") is not None
    state = f"in use {sample}" if is_sampled else "accounted for at its peak"
    title = f"{describe.gpu_name(gpu, rows)}: {format_size(gpu['sum_bytes'])}{capacity} {state}"
    section = layout.table(title, shown, layout.columns(process, *sizes, {"total": "sum_bytes"}))
    if len(shown) > 1:
        section.lines.append(f"In all: {layout.amounts({part: gpu[f'{part}_bytes'] for part in _PARTS})}.")
    if estimated := list(dict.fromkeys(row["part"] for row in rows if row["estimated"] and row["bytes"])):
        section.lines.append(f"Estimated: {', '.join(estimated)}.")
    if gpu["unmapped_bytes"]:
        section.lines.append("PyTorch counts an unmapped MemPool, as in vLLM's sleep mode, but it is not on the GPU.")
    if not is_sampled:
        section.lines.append("Without NVML, contexts, libraries and other jobs are unknown.")
    return section


def _outsider(row: Row) -> str | None:
    """A name for memory that is not one of the job's processes'."""
    if row["process_id"] is not None:
        return None
    return "no process" if row["pid"] is None else f"pid {row['pid']}"
