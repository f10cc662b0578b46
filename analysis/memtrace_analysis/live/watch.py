"""The loops of `memtrace top`: wait for a run, and show it each second until it ends."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from memtrace_analysis.live import keys, waiting
from memtrace_analysis.live.follower import Follower
from memtrace_analysis.live.frame import Frame
from memtrace_analysis.live.screen import Screen
from memtrace_analysis.readers import runs
from memtrace_analysis.text import units
from memtrace_analysis.trace import find_trace

_INTERVAL_S = 1.0
_SHARE = 0.04  # of a core. With so many ranks that a frame takes more, frames come less often
_MOVES = {"up": -1, "down": 1}


class _Quit(Exception):
    pass


def one_frame(trace: Path | None, attempt: int | None) -> Frame:
    with contextlib.ExitStack() as resources:
        run = waiting.running_under(_path(trace), attempt) or find_trace(trace, attempt, resources)
        return resources.enter_context(contextlib.closing(Follower(run, attempt))).frame()


def frames(
    trace: Path | None,
    attempt: int | None,
    pause: Callable[[float], object] = time.sleep,
    say: Callable[[str], object] = lambda message: print("memtrace:", message, file=sys.stderr),
) -> Generator[Frame]:
    """The last one is of the run as it ended. Without `trace`, a run that had already ended is passed over."""
    with contextlib.ExitStack() as resources:
        path = _path(trace)
        looks = waiting.look_for_run(path, attempt, takes_old_run=trace is not None)
        run = find_trace(path, attempt, resources) if path.is_file() else next(looks)
        if run is None:
            say(f"Waiting for a job to record into {units.plain(path)}. Start it with TORCH_MEMTRACE=1.")
        spent_s = 0.0
        while run is None:
            pause(max(_INTERVAL_S, spent_s / _SHARE))
            began = time.process_time()
            run, spent_s = next(looks), time.process_time() - began
        follower = resources.enter_context(contextlib.closing(Follower(run, attempt)))
        usual_s = 0.0
        while True:
            began, due = time.process_time() - follower.opening_s, time.monotonic()
            yield (frame := follower.frame())
            if not frame.run.running and not follower.may_restart:
                return
            usual_s += (time.process_time() - follower.opening_s - began - usual_s) / 4
            pause(max(due + max(_INTERVAL_S, usual_s / _SHARE) - time.monotonic(), _INTERVAL_S / 2))


def in_terminal(terminal: Console, trace: Path | None, attempt: int | None) -> Frame | None:
    """Returns the last frame, or None if the user quit before there was one."""
    screen, frame = Screen(), None

    def draw() -> None:
        if frame:
            live.update(screen.draw(frame, *terminal.size), refresh=True)

    def pause(seconds: float) -> None:
        until = time.monotonic() + seconds
        while pressed := read_keys(max(until - time.monotonic(), 0)):
            for key in pressed:
                if key == "q":
                    raise _Quit
                screen.shows_all ^= key == "a"
                if frame and key in _MOVES:
                    screen.move(frame, _MOVES[key])
            draw()

    def say(message: str) -> None:
        live.update(Text(f"{message}\n\nq: quit"), refresh=True)

    with (
        contextlib.suppress(_Quit),
        keys.keyboard() as read_keys,
        Live(console=terminal, screen=True, auto_refresh=False) as live,
        contextlib.closing(frames(trace, attempt, pause, say)) as coming,
    ):
        for frame in coming:  # noqa: B007 - draw reads it
            draw()
    return frame


def _path(trace: Path | None) -> Path:
    return runs.default_path() if trace is None else trace.expanduser()
