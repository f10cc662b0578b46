"""Starts and stops this process's recorder, and follows it through forks and to the exit."""

import _thread
import os
from typing import Any

from torch_memtrace import state
from torch_memtrace.guarding import belongs_to_job
from torch_memtrace.messages import say, say_where
from torch_memtrace.probe.loader import load_probe
from torch_memtrace.session import last_words, launch, orphans, settings
from torch_memtrace.session.recorder import Recorder
from torch_memtrace.sources import (
    children,
    cuda,
    distributed,
    endings,
    exit_status,
    loaders,
    marks,
    rpc,
    steps,
    training,
)
from torch_memtrace.sources.patching import hide_from_compiler

_lock = _thread.RLock()
_latest: Recorder | None = None
_hooks_installed = False
_is_forked = False
_dormant = False  # a child of a recorded process, which records only if it turns out to do work of its own


def start(late: bool = True, at_once: bool = True) -> None:
    """Without `at_once`, the writer is not started until the process has done some work."""
    global _dormant
    with _lock:
        try:
            recorder = state.recorder or _begin(late)
            if at_once:
                recorder.link.start()
        except Exception as error:
            if belongs_to_job(error):
                raise
            if state.recorder is not None:
                state.recorder.halt()
            state.recorder, _dormant = None, False
            say(f"not recording: {type(error).__name__}: {error}")


def _begin(late: bool) -> Recorder:
    global _latest, _dormant
    chosen, recorder = settings.read(), _latest
    if recorder is not None and recorder.link.is_stuck and not recorder.link.flush(0):
        raise BlockingIOError("the previous recording is still waiting for its disk")
    if recorder is None or recorder.settings != chosen or recorder.link.has_failed or recorder.link.has_died:
        previous = recorder
        if previous is not None:
            previous.dismiss(discard=False)
        recorder = _latest = _new_recorder(chosen, late)
        if previous is not None:
            previous.link.close()
    _dormant = False
    state.recorder, state.last_probe = recorder, recorder.probe
    recorder.probe.wake_at_next_op(None)
    marks.adopt_open_region()
    recorder.start()
    _install_hooks(recorder)
    with recorder.guard("cuda"):
        cuda.when_initialised()
    with recorder.guard("rank"):
        distributed.adopt_existing(recorder)
        if not _is_forked:  # an agent that a child inherits is its parent's
            rpc.adopt_existing(recorder)
    return recorder


def stop(ending: dict[str, Any] | None = None, is_final: bool = True) -> None:
    with _lock:
        recorder, state.recorder = state.recorder, None
        if recorder is not None:
            with recorder.guard("exit"):
                recorder.stop(ending or {"state": "clean", "stopped": True}, is_final and ending is not None)


def wake() -> None:
    """A child has joined a process group, begun to use CUDA or stepped an optimizer."""
    if _dormant or state.recorder is not None:
        start(late=_dormant and load_probe().mode != "native")


def _wake_for_op() -> None:
    if _dormant and not loaders.is_in_worker():
        start(late=False, at_once=False)


def become_loader_worker() -> None:
    """Workers come and go with every epoch, so their parent samples them and they leave no directory."""
    global _latest, _dormant
    recorder, state.recorder, _latest = state.recorder, None, None
    if recorder is not None:
        _dormant = True
        recorder.dismiss(discard=True)
    if state.last_probe is not None:
        state.last_probe.wake_at_next_op(None)
    cuda.wake_on_first_use(wake)


def finish(exception: BaseException | None, knows_status: bool = True) -> None:
    """Without `knows_status`, no exception does not mean success: exit handlers are not told of `sys.exit(1)`."""
    ending, recorder = endings.describe(exception), state.recorder
    awaits_status = exception is None and not knows_status and recorder is not None
    stop(ending | {"awaits_status": True} if awaits_status else ending)
    if awaits_status and recorder is not None and recorder.link.left_a_trace:
        exit_status.write_at_exit(recorder.link.orders["directory"])
    # A launcher, or the parent of mp.spawn, prints more afterwards, and so has the last word.
    is_last = not (isinstance(exception, SystemExit) and launch.is_multiprocessing_child())
    _sign_off(explains=is_last and last_words.could_be_memory(ending))


def conclude(exception: BaseException | None) -> str | None:
    """End the recording for good, though the process goes on. Returns the run's directory if it has a trace."""
    global _latest
    with _lock:
        stop(endings.describe(exception), is_final=False)
        recorder, _latest = _latest, None
        if recorder is None:
            return None
        directory = recorder.launch.directory if recorder.link.left_a_trace else None
        recorder.dismiss(discard=False)
        recorder.link.close()
        return directory


def _sign_off(explains: bool = False) -> None:
    if _latest is None or not _latest.link.left_a_trace:
        return
    if explains and _latest.settings.explain and not _latest.launch.is_launcher:
        last_words.speak(_latest.launch.directory)
    if _latest.launch.is_ours and _speaks(_latest):
        say_where(_latest.launch.directory)


def _speaks(recorder: Recorder) -> bool:
    """Whether this is the one process of its node that prints what all of them would."""
    facts = recorder.outbox.facts
    is_child = _is_forked or launch.is_multiprocessing_child()
    return not is_child and not facts.get("local_rank", facts.get("rank"))


def _new_recorder(chosen: settings.Settings, late: bool) -> Recorder:
    joined = launch.join_or_begin(chosen.directory, chosen.label)
    loaded = load_probe()
    recorder = Recorder(chosen, joined, loaded.probe, loaded.mode, _is_forked)
    recorder.outbox.set_facts(late_start=late, started_by=launch.become_nearest_recorded())
    children.describe_self(recorder)
    recorder.note_ray_job()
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
    with recorder.guard("exit"):
        endings.install(lambda exception: finish(exception, knows_status=False), _sign_off)
    with recorder.guard("steps"):
        steps.install(wake)
        training.install()
    with recorder.guard("rank"):
        distributed.install(wake)
    with recorder.guard("rpc"):
        rpc.install(wake)
    with recorder.guard("children"):
        children.install(wake, become_loader_worker, finish)
        loaders.install()
        orphans.install()


def _after_fork() -> None:
    """The channel is the parent's."""
    global _lock, _latest, _dormant, _is_forked
    _lock, _is_forked = _thread.RLock(), True
    distributed.after_fork()
    if state.recorder is not None:
        _dormant = True
        state.recorder.is_recording = False
        state.recorder.leave_gc()
        state.recorder.probe.wake_at_next_op(_wake_for_op)
        cuda.wake_on_first_use(wake)
    if _latest is not None:
        _latest.link.close()
    state.recorder = _latest = None


hide_from_compiler(_wake_for_op)
