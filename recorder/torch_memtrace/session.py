"""Starts and stops this process's recorder, and follows it through forks and to the exit."""

import atexit
import os
import threading
from typing import Any

from torch_memtrace import launch, settings, state
from torch_memtrace.messages import say, say_where
from torch_memtrace.probe.loader import load_probe
from torch_memtrace.recorder import Recorder
from torch_memtrace.sources import children, cuda, distributed, endings, rpc, steps

_lock = threading.RLock()
_latest: Recorder | None = None
_inherited: list[Recorder | None] = []  # kept, so that a child never runs the destructors of the parent's files
_hooks_installed = False
_dormant = False  # a child of a recorded process, which records only if it turns out to do work of its own


def start(at_import: bool = False) -> None:
    global _latest, _dormant
    with _lock:
        if state.recorder is not None:
            return None
        chosen = settings.read()
        recorder = _latest
        try:
            if recorder is not None and recorder.writer.is_running:
                return say("not recording: the previous recording is still waiting for its disk")
            if recorder is None or recorder.settings != chosen:
                recorder = _latest = _new_recorder(chosen, late=not at_import)
            _dormant = False
            state.last_probe = recorder.probe
            recorder.start()
            state.recorder = recorder
            _install_hooks(recorder)
            with recorder.guard("cuda"):
                cuda.when_initialised()
            with recorder.guard("rank"):
                distributed.adopt_existing(recorder)
                rpc.adopt_existing(recorder)
        except Exception as error:
            say(f"not recording: {type(error).__name__}: {error}")


def stop(ending: dict[str, Any] | None = None, discard: bool = False) -> None:
    with _lock:
        recorder, state.recorder = state.recorder, None
        if recorder is not None:
            with recorder.guard("exit"):
                recorder.stop(ending or {"state": "clean", "stopped": True}, discard)


def wake() -> None:
    """A dormant child has joined a process group or begun to use CUDA."""
    if _dormant:
        start()


def become_loader_worker() -> None:
    """Workers come and go with every epoch, so their parent samples them and they leave no directory."""
    global _latest, _dormant
    _dormant = _dormant or state.recorder is not None
    stop(discard=True)
    cuda.wake_on_first_use(wake)
    _latest = None


def finish(exception: BaseException | None) -> None:
    stop(endings.describe(exception))
    if _latest is not None and _latest.writer.left_a_trace and _latest.launch.is_ours and _speaks(_latest):
        say_where(_latest.launch.directory)


def _speaks(recorder: Recorder) -> bool:
    """Whether this is the one process of its node that prints what all of them would."""
    facts = recorder.outbox.facts
    return not launch.is_multiprocessing_child() and not facts.get("local_rank", facts.get("rank"))


def _new_recorder(chosen: settings.Settings, late: bool) -> Recorder:
    joined = launch.join_or_begin(chosen.directory, chosen.label)
    loaded = load_probe()
    recorder = Recorder(chosen, joined, loaded.probe, loaded.mode)
    recorder.outbox.set_facts(late_start=late)
    for what, why in loaded.missing.items():
        recorder.outbox.missing(what, why)
    if _speaks(recorder):
        for message in (*(chosen.problems if joined.is_ours else ()), *loaded.messages):
            say(message)
    return recorder


def _install_hooks(recorder: Recorder) -> None:
    global _hooks_installed
    if _hooks_installed:
        return
    _hooks_installed = True
    os.register_at_fork(after_in_child=_after_fork)
    atexit.register(lambda: finish(endings.unhandled_exception()))
    with recorder.guard("steps"):
        steps.install()
    with recorder.guard("rank"):
        distributed.install(wake)
    with recorder.guard("rpc"):
        rpc.install(wake)
    with recorder.guard("children"):
        children.install(wake, become_loader_worker, finish)


def _after_fork() -> None:
    """The threads are gone and the files are the parent's."""
    global _lock, _latest, _dormant
    _lock = threading.RLock()
    if state.recorder is not None:
        state.recorder.leave_gc()
        _dormant = True
        cuda.wake_on_first_use(wake)
    _inherited.append(_latest)
    state.recorder = _latest = None
