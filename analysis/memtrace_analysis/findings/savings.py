"""Replay a finding's cure, to say how far it would lower the peak."""

from __future__ import annotations

import dataclasses

from memtrace_analysis.findings.case import Case
from memtrace_analysis.findings.finding import Finding

_ALIKE = """SELECT site_id FROM _site_series WHERE process_id = $process_id AND list_contains($sites, series_id)"""


def with_saving(case: Case, finding: Finding) -> Finding:
    """For the process and device that the finding quotes."""
    if finding.cure is None or not finding.subjects:
        return finding
    process_id, device, _ = next(iter(finding.subjects))
    predictor = case.predictor(process_id, device)
    if predictor is None or not predictor.history.stretches:
        return finding
    named = [s.site_id for s in finding.subjects if s[:2] == (process_id, device) and s.site_id is not None]
    alike = case.database.rows(_ALIKE, process_id=process_id, sites=named) if named else []
    history = predictor.history
    cured = finding.cure(history, {*named, *(row["site_id"] for row in alike)})
    return dataclasses.replace(finding, saves_bytes=max(history.peak_bytes() - cured.peak_bytes(), 0))
