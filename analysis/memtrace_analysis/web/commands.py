"""Commands that a page or a bundle gives its reader to paste."""

import os
import shlex

from memtrace_analysis.readers.runs import Run


def trace_arguments(run: Run, path: str | None = None) -> str:
    """What a command needs in order to open this attempt of `run`, at `path` or else from any directory."""
    path = path or os.path.abspath(run.path)
    attempt = ["--attempt", str(run.attempt)] if len(run.attempts) > 1 else []
    return shlex.join([f"./{path}" if path.startswith("-") else path, *attempt])
