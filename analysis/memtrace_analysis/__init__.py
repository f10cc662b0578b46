"""Read memtrace traces and answer questions about them. PYTEST_DONT_REWRITE"""

from typing import TYPE_CHECKING, Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result

if TYPE_CHECKING:
    from memtrace_analysis.trace import Trace

    open = Trace

__all__ = ["MemtraceError", "Result", "Trace", "open"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # DuckDB and Arrow take a while to import, which `memtrace --help` and shell completion would notice.
        if name in ("Trace", "open"):
            from memtrace_analysis.trace import Trace

            return Trace
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
