"""Record a stretch of a process's life as a run of its own: a notebook's cell, or a test."""

from __future__ import annotations

import os

from torch_memtrace import start, state

_VARIABLES = ("TORCH_MEMTRACE_RUN", "TORCH_MEMTRACE_DIR", "_TORCH_MEMTRACE_LAUNCH", "_TORCH_MEMTRACE_PID")


class Episode:
    """A recording that was under way ends here, and goes on as another run afterwards."""

    def __init__(self, label: str, directory: str | None = None) -> None:
        self._chosen = {"TORCH_MEMTRACE_RUN": label} | ({"TORCH_MEMTRACE_DIR": directory} if directory else {})
        self.directory: str | None = None  # of the run, once it has ended, if anything was written

    def __enter__(self) -> Episode:
        import torch  # noqa: F401  (its own import may start the recorder)

        from torch_memtrace.session import lifecycle

        self._was_recording = state.recorder is not None
        self._before = {name: os.environ.get(name) for name in _VARIABLES}
        lifecycle.stop()
        os.environ.update(self._chosen)
        start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        from torch_memtrace.session import lifecycle

        self.directory = lifecycle.conclude(error)
        for name, value in self._before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        if self._was_recording:
            start()
