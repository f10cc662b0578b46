"""The ranks of a host each hold a private copy of the same CPU tensors."""

from memtrace_analysis.findings import Evidence, Finding, Row, entries, rule
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_MAP = "torch.load(..., mmap=True)"
_SHARE = (
    "build it once in the parent process, call share_memory_() and pass it to the ranks; or save it once and have"
    f" each rank call {_MAP}"
)
# By `usage`: what the copies are, a note on them, and the fix.
_USAGES = {
    "model": ("the same CPU tensors", "", _SHARE),
    "data": (
        "what look like the same CPU tensors",
        "They have the same source line and size. Contents are not recorded, so ignore this if the ranks' data differ.",
        _SHARE,
    ),
    "trained": (
        "the same CPU model",
        "Each rank updates its copy, so they cannot simply share one.",
        "shard the model with fully_shard, or run fewer ranks on each host with more threads each",
    ),
    "start_up": (
        "the same CPU tensors during start-up",
        "They are freed later, but the host needs enough RAM for all the copies at once.",
        f"build the model under torch.device('meta'), move it with to_empty, and load its weights with {_MAP}",
    ),
}
_ENOUGH = """_peaks WHERE device = 'cpu'
HAVING count(*) > 1 AND sum(peak_bytes) >= _duplicate_limits().least_bytes['model']"""


@rule("host_duplicate", "usage", only_if=[_ENOUGH])
def find(evidence: Evidence, worst: Row) -> Finding:
    rows, (what, note, fix) = evidence.rows, _USAGES[worst["usage"]]
    if worst["origin"] == "torch.load" and worst["usage"] != "trained":
        fix = "pass mmap=True to torch.load, so that the ranks share the file's pages"
    saving, hosts = words.total(rows, "saving_bytes"), len({row["host"] for row in rows})
    limit = f", out of its {evidence.size('limit_bytes')}" if worst["limit_bytes"] else ""
    host = "the fullest host" if hosts > 1 else "the host"
    ranks = words.capitalised(words.who(words.ranks_of(rows)))
    lines = [row for row in rows if row["host"] == worst["host"] and row["copy_bytes"] >= worst["copy_bytes"] / 20][:3]
    return evidence.finding(
        severity="warning" if any(row["is_fault"] for row in rows) else "info",
        title=f"{ranks} each hold {evidence.size('host_copy_bytes')} of {what};"
        f" sharing one copy{f' on each of the {hosts:,} hosts' if hosts > 1 else ''} would save {format_size(saving)}",
        details=[f"The copies take {evidence.size('host_held_bytes')} of RAM on {host}{limit}. {note}".rstrip()],
        labels={
            "Loaded at": [_line(row) for row in lines if row["origin"] == "torch.load"],
            "Built at": [_line(row) for row in lines if row["origin"] != "torch.load"],
        },
        facts=evidence.facts(
            "usage host_copy_bytes host_held_bytes limit_bytes",
            hosts=hosts,
            lines=entries(lines, "file line copy_bytes"),
        ),
        bytes=saving,
        fix=fix,
        question="top allocations on cpu",
    )


def _line(row: Row) -> str:
    return f"{words.call_site(row)}, {format_size(row['copy_bytes'])} in each rank"
