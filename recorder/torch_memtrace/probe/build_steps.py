"""Runs the steps of a build as processes, side by side. It starts no thread, since it runs inside the job."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

_TIME_LIMIT_S = 900
_MAX_AT_ONCE = 8  # each compiler can take a gigabyte


@dataclass(frozen=True)
class Step:
    command: list[str]
    product: Path  # the proof of success: in a job that ignores SIGCHLD, every exit status reads as 0
    optional: bool = False

    @property
    def output(self) -> Path:
        return self.product.with_name(self.product.name + ".txt")


def run_steps(steps: list[Step], log: Path) -> str | None:
    """Add each failure to `log`. Stop at the first that is not optional, and return the last line that it printed."""
    waiting = list(steps)
    running: dict[subprocess.Popen[bytes], tuple[Step, float]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < min(_MAX_AT_ONCE, len(os.sched_getaffinity(0))):
                step = waiting.pop(0)
                try:
                    running[_start(step)] = step, time.monotonic() + _TIME_LIMIT_S
                except OSError as error:
                    return _log_failure(step, str(error), log)
            time.sleep(0.02)
            for process, (step, deadline) in list(running.items()):
                if time.monotonic() > deadline:
                    process.kill()
                if process.poll() is None:
                    continue
                del running[process]
                if process.returncode or not step.product.exists():
                    last_line = _log_failure(step, f"exit status {process.returncode}", log)
                    if not step.optional:
                        return last_line
        return None
    finally:
        for process in running:
            process.kill()
            process.wait()


def _start(step: Step) -> subprocess.Popen[bytes]:
    environment = {**os.environ, "TORCH_MEMTRACE": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with open(step.output, "wb") as output:
        return subprocess.Popen(step.command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def _log_failure(step: Step, ending: str, log: Path) -> str:
    step.product.unlink(missing_ok=True)
    printed = step.output.read_text(errors="replace").strip() if step.output.exists() else ""
    with open(log, "a", errors="replace") as file:
        print(shlex.join(step.command), printed, ending, sep="\n", file=file)
    return printed.rpartition("\n")[2] or ending
