"""The recorder's few lines on stderr."""

import contextlib
import os
import shlex

_said: set[str] = set()


def say(text: str, topic: str | None = None) -> None:
    """Print one line, once per topic. It bypasses sys.stderr, whose lock a stuck thread could hold."""
    if (topic or text) in _said:
        return
    _said.add(topic or text)
    line = "".join(character if character.isprintable() else " " for character in text)
    with contextlib.suppress(OSError):
        os.write(2, f"memtrace: {line}\n".encode(errors="backslashreplace"))


def say_where(run_directory: str) -> None:
    path = run_directory
    with contextlib.suppress(OSError):
        if path.startswith(os.getcwd() + os.sep):
            path = os.path.relpath(path)
    is_default = os.path.dirname(path) == "memtrace-runs"
    command = "memtrace diagnose" if is_default else f"memtrace diagnose {shlex.quote(path)}"
    say(f"trace is in {path}; next, run: {command}")
