"""Standard streams that may be closed, full, or a pipe that nobody reads."""

from __future__ import annotations

import io
import os
import sys
from typing import Any, TextIO

_UNWRITABLE, _BROKEN_PIPE = 2, 141


def take_over() -> None:
    """What goes to a closed stream is discarded, and the exit status stays the command's."""
    # Otherwise the first file to be opened would get the closed stream's number, and what is printed with it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout = _text(_Answers(1, "w", closefd=False), sys.stdout)
    sys.stderr = _text(_Messages(2, "w", closefd=False), sys.stderr)


def _text(file: io.FileIO, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True)


class _Messages(io.FileIO):
    """A message that cannot be written is no reason to fail."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # Python flushes once more at exit
                os.dup2(nowhere.fileno(), self.fileno())
            self.on_lost(error)
            return len(content)

    def on_lost(self, error: OSError) -> None:
        pass


class _Answers(_Messages):
    def on_lost(self, error: OSError) -> None:
        """Exits, because typer and rich would turn an OSError into status 1, which means a failed check."""
        if isinstance(error, BrokenPipeError):
            sys.exit(_BROKEN_PIPE)
        print(f"memtrace: Cannot write to standard output: {error.strerror}. Send it elsewhere.", file=sys.stderr)
        sys.exit(_UNWRITABLE)
