"""The host's RAM: each rank and its DataLoader workers, and the host's limits."""

from memtrace_analysis.questions import when
from memtrace_analysis.questions.answers import diagnosed
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MAX_HOSTS = 3


def answer(inquiry: Inquiry) -> list[Section]:
    at = inquiry.filters.get("at", "peak")
    if at == "failure" and (oom := when.first_oom(inquiry)):
        inquiry.parameters["until_ns"] = oom["ts_ns"]
    rows = inquiry.answer_with("host_memory", at_end=at != "peak")
    if not rows:
        about = "DataLoader worker" if "role" in inquiry.filters else "process"
        inquiry.note(f"The trace has no matching sample of a {about}'s host memory.")
        return []
    resident: layout.Cells = {"PSS": "pss_bytes", "RSS": "rss_bytes"}
    cells = layout.columns("rank", "process", resident, "private_bytes", {"tensors": "tensor_bytes"}, "pinned_bytes")
    cells["shared"] = "shared_memory_bytes"
    groups = layout.alike(rows, lambda row: (row["rank"], row["role"]), lambda row: [row["pss_bytes"]])
    processes = [group[0] | {"process": _name(group)} for group in groups]
    shown = layout.merged(processes, ["process"], ("pss_bytes", "rss_bytes"))
    section = layout.table(f"Each process in its {'highest' if at == 'peak' else 'last'} sample", shown, cells)
    section.lines.append("PSS divides shared pages among their users; RSS counts them in full for each.")
    present = {row["host"] for row in rows}
    hosts = [host for host in inquiry.rows("details/host_limits") if host["host"] in present]
    section.lines += map(_limits, hosts[:_MAX_HOSTS])
    if len(hosts) > _MAX_HOSTS:
        section.lines.append(f"The other {len(hosts) - _MAX_HOSTS:,} hosts had more memory available.")
    found = diagnosed.findings(inquiry, "host_duplicate")
    return [section, *diagnosed.sections(found)]


def _limits(host: Row) -> str:
    size = {name.removesuffix("_bytes"): format_size(value) for name, value in host.items() if name.endswith("_bytes")}
    parts = [f"at least {size['least_available']} of {size['total']} stayed available"]
    if host["cgroup_limit_bytes"]:
        parts.append(f"the cgroup used up to {size['cgroup_used']} of {size['cgroup_limit']}")
    if host["shm_total_bytes"]:
        parts.append(f"/dev/shm held up to {size['shm_used']} of {size['shm_total']}")
    if host["pinned_bytes"] is not None:
        parts.append(f"a process pinned up to {size['pinned']}" if host["pinned_bytes"] else "nothing was pinned")
    if host["oom_kills"]:
        parts.append(f"the OOM killer ended {count(host['oom_kills'], 'process')}")
    return f"On {host['host']}: {'; '.join(parts)}."


def _name(group: list[Row]) -> str:
    role = group[0]["role"].replace("_", " ")
    return f"{role}, each of {len(group)}" if len(group) > 1 else str(group[0].get("process_name", role))
