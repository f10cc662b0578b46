"""What is wrong with a job's use of memory. Each module of `kinds` diagnoses one kind of fault."""

from memtrace_analysis.findings.context import Context
from memtrace_analysis.findings.diagnosis import Diagnosis, diagnose, kind_names
from memtrace_analysis.findings.evidence import Evidence, entries, picked, rule
from memtrace_analysis.findings.finding import SEVERITIES, Finding, Subject
from memtrace_analysis.result import Row

__all__ = [
    "SEVERITIES",
    "Context",
    "Diagnosis",
    "Evidence",
    "Finding",
    "Row",
    "Subject",
    "diagnose",
    "entries",
    "kind_names",
    "picked",
    "rule",
]  # fmt: skip
