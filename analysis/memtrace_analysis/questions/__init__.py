"""English -> Question -> a named query and its parameters -> Answer."""

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.parsing import parse
from memtrace_analysis.questions.question import NotUnderstood, Question

__all__ = ["CATALOG", "NotUnderstood", "Question", "parse"]
