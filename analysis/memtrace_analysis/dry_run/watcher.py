"""Follows a running command: shows its progress, and says when it has run for long enough."""

from __future__ import annotations

import math
import sys
import time
from pathlib import Path

from memtrace_analysis.text.units import format_duration, format_size, plain
from memtrace_simulator.protocol import Lines

_SILENCE_S = 30
_PATIENCE_S = 30  # for the other ranks to reach the last step
_MOST_OOMS = 100  # with no step between them: the job catches them, and may never end


def progress(text: str) -> None:
    print("memtrace:", plain(text), file=sys.stderr)


class Watcher:
    def __init__(self, reports: Path, log: Path, steps: int) -> None:
        self.reports, self.log, self._steps = Lines(reports), Lines(log), steps
        self._step = self._ooms = self._held = 0
        self._training: set[int] = set()  # the processes that have stepped, and not yet stopped
        self._started = self._last_shown = time.monotonic()
        self._first_stopped = math.inf

    @property
    def is_over(self) -> bool:
        waited = time.monotonic() - self._first_stopped
        return waited > (_PATIENCE_S if self._training else 0) or self._ooms > _MOST_OOMS

    def update(self) -> None:
        for event in self.log.read_more():
            self._held += {"alloc": 1, "free": -1, "exit": -1}.get(event["event"], 0) * event["bytes"]
        step = self._step
        for report in self.reports.read_more():
            if report["event"] == "step":
                self._training.add(report["pid"])
                step = max(step, report["step"])
            elif report["event"] == "oom":
                self._ooms += 1
            elif report["event"] == "stopped":
                self._training.discard(report["pid"])
                self._first_stopped = min(self._first_stopped, time.monotonic())
        if step > self._step:
            self._step, self._ooms = step, 0
            self._show(f"step {step:,}{f' of {self._steps:,}' if step <= self._steps else ''} is done")
        elif time.monotonic() - self._last_shown > _SILENCE_S:
            elapsed = format_duration(1e9 * (time.monotonic() - self._started))
            waiting = "" if step else "; no optimizer has stepped yet, and a job with none runs to its end"
            self._show(f"running for {elapsed}, with {format_size(self._held)} of GPU memory in use{waiting}")

    def _show(self, text: str) -> None:
        self._last_shown = time.monotonic()
        progress(text)
