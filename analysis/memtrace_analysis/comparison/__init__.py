"""One run against another, or against limits."""

from memtrace_analysis.comparison.difference import Difference, diff

__all__ = ["Difference", "diff"]
