"""The errors that a user can cause and fix."""


class MemtraceError(Exception):
    """Bad usage or unreadable input. The message names the cause and the remedy; commands exit with 2."""


class CannotTell(MemtraceError):
    """The question is valid, but the answer for this job is unknown."""


class NotRecorded(MemtraceError):
    """The question is valid, but the trace lacks what it is about."""


def is_out_of_memory(error: BaseException) -> bool:
    """Python's and Arrow's errors, DuckDB's, and a thread that found no address space for its stack."""
    is_thread = isinstance(error, RuntimeError) and "start new thread" in str(error)
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryException" or is_thread
