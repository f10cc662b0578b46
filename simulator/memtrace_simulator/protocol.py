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
    with open(directory() / "reports.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **fields}).encode() + b"\n")


def reports(place: Path | None = None) -> list[Report]:
    return read_lines((place or directory()) / "reports.jsonl")


def read_lines(file: Path) -> list[Report]:
    """The reports, or the simulator's log, as far as they have been written."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []
