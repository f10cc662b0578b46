"""English -> Question -> a named query and its parameters -> Answer."""

from memtrace_analysis.questions.answering import answer
from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.explained import Answer
from memtrace_analysis.questions.parsing import parse
from memtrace_analysis.questions.question import NotUnderstood, Question
from memtrace_analysis.text.sections import Section

__all__ = ["CATALOG", "Answer", "NotUnderstood", "Question", "Section", "answer", "parse"]
