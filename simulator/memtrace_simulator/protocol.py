"""What a dry run tells the processes of its job, and what they report: two files in the directory MEMTRACE_DRY_RUN."""

import functools
import json
import os
import signal
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

VARIABLE = "MEMTRACE_DRY_RUN"  # `autoload` spells it too
STOP_SIGNAL = signal.SIGRTMIN + 7  # asks a process to close its trace
REPORTS = "reports.jsonl"
Report = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    steps: int = 0  # 0 runs to the end
    world_size: int | None = None  # with it, `rank` runs alone
    rank: int = 0

    def write(self, directory: Path) -> None:
        (directory / "plan.json").write_text(json.dumps(asdict(self)))


@functools.cache
def directory() -> Path:
    return Path(os.environ[VARIABLE])


@functools.cache
def plan() -> Plan:
    return Plan(**json.loads((directory() / "plan.json").read_text()))


def report(event: str, **fields: object) -> None:
    """One write, so that the lines of several processes do not mix."""
    with open(directory() / REPORTS, "ab", buffering=0) as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **fields}).encode() + b"\n")


def reports() -> list[Report]:
    return Lines(directory() / REPORTS).read_more()


class Lines:
    """The reports, or the simulator's log, while they are being written."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0
        self.all: list[Report] = []

    def read_more(self) -> list[Report]:
        with open(self._file, "a+b") as file:
            file.seek(self._offset)
            *lines, unfinished = file.read().split(b"\n")
            self._offset = file.tell() - len(unfinished)
        more = list(map(json.loads, lines))
        self.all += more
        return more
