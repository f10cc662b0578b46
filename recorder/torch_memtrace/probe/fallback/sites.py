"""Interns stacks into the rows that the native probe would make."""

import _thread
import sys
from collections.abc import Callable, Iterable
from types import FrameType

from torch_memtrace.environment.user_code import OWN_DIRECTORIES
from torch_memtrace.probe import known_frames

Place = tuple[str, int, str]  # file, line, function

# Positions in codes.PHASES.
_PHASES = {known_frames.MODULE_CALL: 1, known_frames.BACKWARD: 2, known_frames.OPTIMIZER_STEP: 3}
_MAX_SITES = 20_000


def current_stack() -> list[Place]:
    stack = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        stack.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return stack


def roles_in(stack: Iterable[Place]) -> list[int]:
    return [
        role
        for file, _, function in stack
        for suffix, name, role in known_frames.KNOWN_FRAMES
        if function == name and file.endswith(suffix)
    ]


class Sites:
    def __init__(self, note: Callable[..., None]) -> None:
        self.may_define = True
        self._note = note
        self._lock = _thread.RLock()
        self._frames: dict[Place, int] = {}
        self._sites: dict[tuple[tuple[Place, ...], str | None], int] = {}
        self._last_frame = self._last_site = 0

    def intern(self, stack: Iterable[Place], collective: str | None = None) -> int:
        places = tuple(stack)
        if len(places) > known_frames.INNER_FRAMES + known_frames.OUTER_FRAMES:
            places = (*places[: known_frames.INNER_FRAMES], known_frames.OMITTED, *places[-known_frames.OUTER_FRAMES :])
        key = (places, collective)
        with self._lock:
            if key in self._sites or not self.may_define:
                return self._sites.get(key, 0)
            if len(self._sites) >= _MAX_SITES:
                self._frames, self._sites = {}, {}
            frames = [self._frame(place) for place in key[0] if not place[0].startswith(OWN_DIRECTORIES)]
            phase = next((_PHASES[found] for found in roles_in(key[0]) if found in _PHASES), 0 if frames else None)
            self._sites[key] = self._last_site = self._last_site + 1
            self._note("sites", self._last_site, frames, None, phase, None, None, None, collective, None, None, None)
            return self._last_site

    def _frame(self, place: Place) -> int:
        if place not in self._frames:
            self._frames[place] = self._last_frame = self._last_frame + 1
            self._note("frames", self._last_frame, *place)
        return self._frames[place]
