"""Read memtrace traces and answer questions about them. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result

if TYPE_CHECKING:
    from memtrace_analysis.trace import Trace

__all__ = ["MemtraceError", "Result", "Trace", "open"]


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    attempt: int | None = None,
    scheduler: str | None = None,
    packages: str | Sequence[str] = (),
) -> Trace:
    """Open a run directory, the newest in a directory of runs, a bundle, a PyTorch snapshot or a profiler trace.

    `path` defaults to $TORCH_MEMTRACE_DIR, and `attempt` to the last. `scheduler` is the address of a Dask
    cluster on which to read the events. Lines of the installed `packages` count as the user's.
    """
    from memtrace_analysis.trace import Trace

    return Trace(path, attempt=attempt, scheduler=scheduler, packages=packages)


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext memtrace_analysis`."""
    import torch_memtrace

    torch_memtrace.load_ipython_extension(shell)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # DuckDB and Arrow take a while to import, which `memtrace --help` and shell completion would notice.
        if name == "Trace":
            from memtrace_analysis.trace import Trace

            return Trace
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
