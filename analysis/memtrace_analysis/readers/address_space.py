"""Stay within `ulimit -v`, which many login nodes set. It also counts memory that is reserved and never used."""

import ctypes
import os
import resource

from memtrace_analysis.errors import MemtraceError

_MIN_BYTES = 800 << 20  # the libraries' own code takes a third of this
_M_ARENA_MAX = -8
_ADVICE = "Raise the limit, run the command in a job (as with srun), or copy the trace to another machine."


def limit() -> int | None:
    soft, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if soft == resource.RLIM_INFINITY else soft


def fit_within_limit() -> None:
    """Call this before importing Arrow, and never in the user's process."""
    if (most := limit()) is None:
        return
    if most < _MIN_BYTES:
        raise MemtraceError(f"`ulimit -v {most >> 10}` is too low: memtrace needs {_MIN_BYTES >> 10}. {_ADVICE}")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool reserves 1 GiB
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start one for each core
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)  # or each thread reserves 64 MiB


def out_of_memory_message() -> str:
    most = limit()
    if most is None:
        return "There is not enough memory for this answer. Free some, or copy the trace to a larger machine."
    return f"There is not enough memory for this under `ulimit -v {most >> 10}`. {_ADVICE}"
