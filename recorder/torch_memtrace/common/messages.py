"""The recorder's few lines on stderr."""

import os
import select
import shlex
import signal
import stat

from torch_memtrace.common.guarding import ignoring

# Writing can raise these: to a pipe with no reader, past a limit on file size, or to a terminal from the background.
_SIGNALS = {signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTOU}
_TIMEOUT_MS = 1000  # with a full pipe
_poll = select.poll  # before gevent replaces it
_printed: set[str] = set()


def _inherited_stderr() -> os.stat_result | None:
    """A descriptor that is close-on-exec was opened by the job, in the place that a closed stderr left free."""
    with ignoring(OSError):
        return os.fstat(2) if os.get_inheritable(2) else None
    return None


_first_stderr = _inherited_stderr()


def _may_write() -> bool:
    now = _inherited_stderr()
    if now is None or _first_stderr is None:
        return False
    return os.path.samestat(now, _first_stderr) or stat.S_ISCHR(now.st_mode) or stat.S_ISFIFO(now.st_mode)


def print_once(text: str, topic: str | None = None) -> None:
    """Print one line, once per topic. It bypasses sys.stderr, whose lock a stuck thread could hold."""
    if (topic or text) in _printed:
        return
    _printed.add(topic or text)
    line = "".join(character if character.isprintable() else " " for character in text)
    with ignoring(OSError):
        if _may_write():
            _write(f"memtrace: {line}\n".encode(errors="backslashreplace"))


def _write(line: bytes) -> None:
    """It raises no signal, and gives up on a reader that has stopped reading."""
    stderr = _poll()
    stderr.register(2, select.POLLOUT)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    not_ours = signal.sigpending()
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        while line and stderr.poll(_TIMEOUT_MS):
            line = line[os.write(2, line[: select.PIPE_BUF]) :]
    finally:
        for number in _SIGNALS & signal.sigpending() - not_ours:
            signal.sigtimedwait([number], 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def print_trace_path(run_directory: str) -> None:
    if "MEMTRACE_DRY_RUN" in os.environ:  # which moves the trace, and says where to
        return
    path = run_directory
    with ignoring(OSError):
        if path.startswith(os.getcwd() + os.sep):
            path = os.path.relpath(path)
    is_default = os.path.dirname(path) == "memtrace-runs"
    command = "memtrace diagnose" if is_default else f"memtrace diagnose {shlex.quote(path)}"
    print_once(f"trace is in {path}; next, run: {command}")


def failure_of(part: str, error: Exception) -> tuple[str, str]:
    """The reason to store in the trace for a part that failed, and the message for the user."""
    kind = type(error).__name__
    return f"the recorder failed with {kind}", f"cannot record {part}: {kind}: {error}; the job continues"
