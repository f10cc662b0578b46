"""Starts and stops this process's recorder, and follows it through forks and to the exit."""

import _thread
import os
from typing import Any

from torch_memtrace import state
from torch_memtrace.common.guarding import belongs_to_job
from torch_memtrace.common.messages import print_once, print_trace_path
from torch_memtrace.common.patching import hide_from_compiler
from torch_memtrace.environment import launch, settings
from torch_memtrace.probe.loader import load_probe
from torch_memtrace.session import oom_summary, orphans
from torch_memtrace.session.recorder import Recorder
from torch_memtrace.sources import (
    batches,
    children,
    cuda,
    distributed,
    exit_status,
    exits,
    loaders,
    rpc,
    steps,
    training,
    user_calls,
)

_lock = _thread.RLock()
_latest: Recorder | None = None
_hooks_installed = False
_is_forked = False
_is_on_standby = False  # a child of a recorded process, which records only if it turns out to do work of its own


def _active() -> Recorder | None:
    return _latest if state.recorder is not None else None


def start(late: bool = True, at_once: bool = True) -> None:
    """Without `at_once`, the writer is not started until the process has done some work."""
    global _is_on_standby
    with _lock:
        try:
            recorder = _active() or _begin(late)
            if at_once:
                recorder.writer.start()
        except Exception as error:
            if belongs_to_job(error):
                raise
            if active := _active():
                active.halt()
            state.recorder, _is_on_standby = None, False
            print_once(f"not recording: {type(error).__name__}: {error}")


def _begin(late: bool) -> Recorder:
    global _latest, _is_on_standby
    chosen, recorder = settings.read(), _latest
    if recorder is not None and recorder.writer.is_stuck and not recorder.writer.flush(0):
        raise BlockingIOError("the previous recording is still waiting for its disk")
    if recorder is None or recorder.settings != chosen or recorder.writer.has_failed or recorder.writer.has_died:
        previous = recorder
        if previous is not None:
            previous.release(discard=False)
        recorder = _latest = _new_recorder(chosen, late)
        if previous is not None:
            previous.writer.close()
    _is_on_standby = False
    state.recorder, state.last_probe = recorder, recorder.probe
    recorder.probe.wake_at_next_op(None)
    user_calls.adopt_open_region()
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
        recorder, state.recorder = _active(), None
        if recorder is not None:
            with recorder.guard("exit"):
                recorder.stop(ending or {"state": "clean", "stopped": True}, is_final and ending is not None)


def wake() -> None:
    """A child has joined a process group, begun to use CUDA or stepped an optimizer."""
    if _is_on_standby or state.recorder is not None:
        start(late=_is_on_standby and load_probe().mode != "native")


def _wake_for_op() -> None:
    if _is_on_standby and not loaders.is_in_worker():
        start(late=False, at_once=False)


def become_loader_worker() -> None:
    """Workers are restarted every epoch, so their parent samples them and they leave no directory."""
    global _latest, _is_on_standby
    recorder, state.recorder, _latest = _active(), None, None
    if recorder is not None:
        _is_on_standby = True
        recorder.release(discard=True)
    if state.last_probe is not None:
        state.last_probe.wake_at_next_op(None)
    cuda.wake_on_first_use(wake)


def finish(exception: BaseException | None, knows_status: bool = True) -> None:
    """Without `knows_status`, no exception does not mean success: exit handlers are not told of `sys.exit(1)`."""
    ending, recorder = exits.describe(exception), _active()
    awaits_status = exception is None and not knows_status and recorder is not None
    stop(ending | {"awaits_status": True} if awaits_status else ending)
    if awaits_status and recorder is not None and recorder.writer.has_written_trace:
        exit_status.write_at_exit(recorder.writer.arguments["directory"])
    # A launcher, or the parent of mp.spawn, prints after its ranks, so it prints the summary.
    is_last = not (isinstance(exception, SystemExit) and launch.is_multiprocessing_child())
    _print_closing_lines(explains=is_last and oom_summary.could_be_memory(ending))


def end_run(ending: dict[str, Any]) -> str | None:
    """End the recording permanently, while the process continues. Returns the run's directory if it has a trace."""
    global _latest
    with _lock:
        stop(ending, is_final=False)
        recorder, _latest = _latest, None
        if recorder is None:
            return None
        directory = recorder.launch.directory if recorder.writer.has_written_trace else None
        recorder.release(discard=False)
        recorder.writer.close()
        return directory


def _print_closing_lines(explains: bool = False) -> None:
    if _latest is None or not _latest.writer.has_written_trace:
        return
    if explains and _latest.settings.explain and not _latest.launch.is_launcher:
        oom_summary.print_summary(_latest.launch.directory)
    if _latest.launch.is_ours and _prints_for_node(_latest):
        print_trace_path(_latest.launch.directory)


def _prints_for_node(recorder: Recorder) -> bool:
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
    if _prints_for_node(recorder):
        for message in (*(chosen.problems if joined.is_ours else ()), *loaded.messages):
            print_once(message)
    return recorder


def _install_hooks(recorder: Recorder) -> None:
    global _hooks_installed
    if _hooks_installed:
        return
    _hooks_installed = True
    os.register_at_fork(after_in_child=_after_fork)
    with recorder.guard("exit"):
        exits.install(lambda exception: finish(exception, knows_status=False), _print_closing_lines)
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
    with recorder.guard("loaders"):
        batches.install()


def _after_fork() -> None:
    """The channel is the parent's."""
    global _lock, _latest, _is_on_standby, _is_forked
    _lock, _is_forked = _thread.RLock(), True
    distributed.after_fork()
    if recorder := _active():
        _is_on_standby = True
        recorder.is_recording = False
        recorder.leave_gc()
        recorder.probe.wake_at_next_op(_wake_for_op)
        cuda.wake_on_first_use(wake)
    if _latest is not None:
        _latest.writer.close()
    state.recorder = _latest = None


hide_from_compiler(_wake_for_op)
