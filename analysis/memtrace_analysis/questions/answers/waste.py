"""How to lower the peak: the findings' fixes by what they save, the rest of the waste, and the usual changes."""

import json
from collections.abc import Iterator

from memtrace_analysis.findings import Finding, Subject
from memtrace_analysis.findings.diagnosis import kind_names
from memtrace_analysis.questions.answers import diagnosed
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.whatif import advice
from memtrace_analysis.whatif.predictor import Predictor, devices_of

_KINDS = tuple(kind for kind in kind_names() if kind not in ("oom", "near_limit", "fragmentation"))  # they advise
_MAX_ROWS = 8
_NO_SAVING = "No fix was found that lowers the peak without a change to the batch, the optimizer or the model."
_UNFIXED = "Freeing these would lower the peak by less than a tenth, or needs a change in PyTorch or a library."


def answer(inquiry: Inquiry) -> list[Section]:
    run = inquiry.database.run
    found = sorted(
        (each for each in diagnosed.findings(inquiry, *_KINDS) if each.saves_bytes),
        key=lambda each: -(each.saves_bytes or 0),
    )
    rows = inquiry.answer_with("waste", savings=json.dumps([row for each in found for row in _rows(each, run)]))
    fixes = {row["fix"] for row in rows}
    sections = [each.section for each in found if each.fix in fixes] or [Section(_NO_SAVING)]
    if others := layout.merged([row for row in rows if not row["fix"]], ("kind", "file", "line"), ["bytes"]):
        cells = layout.columns("rank", "device", "bytes", "kind", "kept_by", "line")
        sections.append(layout.table("Also held at the peak, and not needed", others, cells, _MAX_ROWS))
        sections[-1].lines.append(_UNFIXED)
    return sections + _usual_changes(inquiry)


def _rows(finding: Finding, run: Run) -> Iterator[Row]:
    """The findings that a thinned bundle carries have ranks, but no subjects."""
    subjects = finding.subjects or [
        Subject(p.process_id, finding.device) for p in run.processes if p.rank in finding.ranks
    ]
    for (process_id, device), own in layout.grouped(subjects, lambda subject: subject[:2]).items():
        if device == finding.device or (device or "").startswith("cuda"):
            place = {"process_id": process_id, "device": device, "site_ids": [subject.site_id for subject in own]}
            names = ("kind", "saves_bytes", "bytes", "kept_by", "file", "line", "fix")
            yield place | {name: getattr(finding, name) for name in names}


def _usual_changes(inquiry: Inquiry) -> list[Section]:
    database, selected = inquiry.database, inquiry.parameters["process_ids"]
    gpus = (row for row in devices_of(database) if row["gpu_id"] is not None)
    fullest = next((row for row in gpus if selected is None or row["process_id"] in selected), None)
    ways = advice.ways_to_shrink(Predictor(database, fullest)) if fullest else []
    rows = [{"saves_bytes": way.saves or None, "change": way.text} for way in sorted(ways, key=lambda way: -way.saves)]
    title = "Changes that cost speed or alter training"
    return [layout.table(title, rows, layout.columns("saves_bytes", "change"))] if rows else []
