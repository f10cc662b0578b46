"""Record one notebook cell or one test as a run of its own."""

from __future__ import annotations

import os

from torch_memtrace import state

_VARIABLES = ("TORCH_MEMTRACE_RUN", "TORCH_MEMTRACE_DIR", "_TORCH_MEMTRACE_LAUNCH", "_TORCH_MEMTRACE_PID")


class ScopedRun:
    """A recording that is in progress ends here, and resumes as another run afterwards."""

    def __init__(self, label: str, directory: str | None = None) -> None:
        self._chosen = {"TORCH_MEMTRACE_RUN": label} | ({"TORCH_MEMTRACE_DIR": directory} if directory else {})
        self.directory: str | None = None  # of the run, once it has ended, if anything was written

    def __enter__(self) -> ScopedRun:
        import torch  # noqa: F401  (its own import may start the recorder)

        from torch_memtrace.session import lifecycle

        self._was_recording = state.recorder is not None
        self._before = {name: os.environ.get(name) for name in _VARIABLES}
        lifecycle.stop()
        os.environ.update(self._chosen)
        lifecycle.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        from torch_memtrace.session import lifecycle
        from torch_memtrace.sources import exits

        self.directory = lifecycle.end_run(exits.describe(error))
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if self._was_recording:
            lifecycle.start()
