"""A thread of the writer that polls NVML, /proc and the like, each task within its share of a core."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_TICK_S = 0.25
_TIMEOUT_S = 2.0


@dataclass
class Task:
    name: str
    run: Callable[[bool], None]  # the argument: something notable has just happened, or this is the end
    longest_pause_s: float = 10.0
    min_share: float = 0.0025  # of a core, that it may take however old the process is
    due: float = 0.0


class Sampler:
    def __init__(self, tasks: Sequence[Task], on_error: Callable[[str, Exception], None]) -> None:
        self._tasks, self._on_error = list(tasks), on_error
        self._woken = threading.Event()
        self._finishing = False
        self._thread: threading.Thread | None = None

    def start(self, finishing: bool = False) -> None:
        self._finishing = finishing
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def notice(self) -> None:
        self._woken.set()

    def finish(self) -> None:
        if self._thread is None:  # the job was over before the writer was up
            self.start(finishing=True)
        self._finishing = True
        self._woken.set()
        if self._thread:
            self._thread.join(_TIMEOUT_S)
        self._thread = None

    def _run(self) -> None:
        started, notable = time.monotonic(), self._woken.is_set()
        while True:
            finishing = self._finishing
            for task in list(self._tasks):
                if finishing or notable or time.monotonic() >= task.due:
                    self._run_task(task, finishing or notable, time.monotonic() - started)
            if finishing:
                return
            notable = self._woken.wait(_TICK_S)
            self._woken.clear()

    def _run_task(self, task: Task, notable: bool, age_s: float) -> None:
        cpu_before = time.thread_time()
        try:
            task.run(notable)
        except Exception as error:
            self._tasks.remove(task)
            self._on_error(task.name, error)
        # Often while a job starts, when most goes wrong; then at most once a second and its share of a core.
        pause = (time.thread_time() - cpu_before) * min(1 / task.min_share, 20 + 20 * age_s)
        task.due = time.monotonic() + min(task.longest_pause_s, max(pause, min(age_s / 20, 0.9)))
