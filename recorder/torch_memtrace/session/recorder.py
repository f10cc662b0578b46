"""One process's trace: its probe, its sources and its writer."""

import gc
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.channel.writer_handle import TIMEOUT_S, WriterHandle
from torch_memtrace.common.messages import print_once
from torch_memtrace.common.patching import hide_from_compiler
from torch_memtrace.environment import identity, ray_job, user_code
from torch_memtrace.environment.launch import Launch, safe_name
from torch_memtrace.environment.settings import Settings
from torch_memtrace.probe.interface import Probe
from torch_memtrace.recording import Recording
from torch_memtrace.session import orphans
from torch_memtrace.sources import (
    children,
    code_names,
    cuda,
    distributed,
    external_ooms,
    heap_scan,
    host_allocators,
    labels,
    loaders,
    modules,
    notebook,
    rpc,
    training,
)

# A forked child gets a writer, and a directory in the run, once it has done this much.
_BUSY_EVENTS, _BUSY_BYTES = 200, 1 << 20
_EXIT_TIMEOUT_S = 1.0


class Recorder(Recording):
    def __init__(self, settings: Settings, launch: Launch, probe: Probe, mode: str, is_forked: bool) -> None:
        name = f"{safe_name(os.uname().nodename)}-{os.getpid()}-{os.urandom(2).hex()}"
        self.writer = WriterHandle(
            directory=os.path.join(launch.directory, name),
            max_size=settings.max_size,
            clock_offset_ns=launch.clock_offset_ns,
            root_pid=launch.root_pid,
            user_code=user_code.of_this_program(),
        )
        super().__init__(settings, probe, mode, Outbox(self.writer.channel, launch.now_ns))
        self.launch, self.is_forked = launch, is_forked
        self.is_recording = False

        names = self.add_source(code_names.CodeNames(self))
        tensor_labels = self.add_source(labels.Labels(self))
        self._modules = modules.Modules(self, names, tensor_labels)
        self._training = self.add_source(training.Training(self, self._modules, tensor_labels))
        self._heap_scan = self.add_source(heap_scan.HeapScan(self, names))
        self._host_allocators = host_allocators.HostAllocators(self.outbox)
        self.add_source(loaders.Loaders(self))
        self._tasks: dict[str, Callable[[], None]] = {
            "allocations": probe.catch_up,
            "host_memory": self._host_allocators.sample,
            "gpus": self.add_source(cuda.Cuda(self)).sample,
            "groups": self.add_source(distributed.Groups(self, names)).sample,
            "rpc_state": self.add_source(rpc.RpcState(self)).sample,
            "cells": notebook.Cells(self.outbox).sample,
            "ray_job": self.note_ray_job,
            "children": orphans.reap_writers,
            "keepers": self._heap_scan.take_if_due,
        }
        self._task_requests_served, self._is_running_tasks = 0, False

        callbacks = self._modules.name, self.run_periodic_tasks, self._at_oom, self._heap_scan.take_at_peak
        probe.reset(self.outbox, launch.clock_offset_ns, *callbacks)
        self.outbox.set_facts(launch=launch.id, label=settings.label, mode=mode, started_ns=launch.now_ns())
        self.outbox.set_facts(**identity.process(), **identity.place_in_job(), **identity.simulation())
        self.outbox.set_facts(library_paths=user_code.of_this_program().library_paths)
        self.outbox.set_facts(versions=identity.versions(), settings=identity.tuning_settings())
        self._apply_rank_filter()

    def start(self) -> None:
        if "exit" in self.outbox.facts:
            self.outbox.set_facts(exit=None)
            self.outbox.missing("paused", "recording was paused; peaks and CPU tensors during the pause are unknown")
        self._modules.forget()
        self.outbox.tell("start")
        self.probe.start(self.records_allocations, self.settings.shapes)
        if self.mode == "native":
            gc.callbacks.append(self.probe.on_gc)
        self.is_recording = True
        self._start_writer_if_busy()

    def stop(self, ending: dict[str, Any], is_final: bool) -> None:
        with self.guard("ooms"):
            external_ooms.record(self, ending.get("message") or "")
        if is_final:
            with self.guard("children"):
                children.note_daemons(self)
        self._heap_scan.take("exit")
        self._host_allocators.sample_at_next_turn()
        self.run_periodic_tasks()
        self.halt()
        if not self.is_forked:
            self.writer.start()
        self.outbox.facts["exit"] = ending
        self.outbox.tell("stop", ending, is_final)
        # A forked child need not wait for its writer to start, since the parent outlives it.
        if self.writer.is_started and not (is_final and self.is_forked and self._can_leave_early(ending)):
            is_written = self.writer.flush(TIMEOUT_S)
            self.writer.is_stuck = not (is_written or self.writer.has_failed or self.writer.has_died)
        if self.writer.has_died:
            why = "the process that wrote the trace was killed, so later events are lost"
            print_once(f"{why}; the job was not affected")
            self._record_exit_with_new_writer(ending, is_final, why)
        elif self.writer.has_failed and os.path.isdir(self.writer.arguments["directory"]):
            self._record_exit_with_new_writer(ending, is_final, "the trace writer failed, so later events are lost")
        if self.writer.is_stuck:
            print_once(f"{self.writer.arguments['directory']} is not responding; the end of the trace may be lost")
        self.writer.relay_messages()

    def _can_leave_early(self, ending: dict[str, Any]) -> bool:
        return not self.writer.has_written_trace and not ending.get("awaits_status")  # whose file needs the directory

    def note_ray_job(self) -> None:
        if job := ray_job.job_id():
            self.outbox.set_facts(ray_job=job)

    def announce_exit(self, is_certain: bool, **facts: Any) -> None:
        """The job may be exiting because it hangs, so this calls nothing in torch and waits only briefly."""
        self._start_writer_if_busy()
        if is_certain and self.mode == "native":  # for the checkpoints of the peaks
            self.halt()
        self.outbox.set_facts(**facts)
        if self.writer.is_started and not self.is_forked:
            self.writer.flush(_EXIT_TIMEOUT_S)

    def release(self, discard: bool) -> None:
        """Let the writer exit before this process does."""
        self.halt()
        self.outbox.tell("release", discard)

    def halt(self) -> None:
        self.is_recording = False
        self.leave_gc()
        self.probe.stop()

    def leave_gc(self) -> None:
        if self.probe.on_gc in gc.callbacks:
            gc.callbacks.remove(self.probe.on_gc)

    def finish_step(self) -> None:
        self.steps += 1
        self.probe.step()
        if self.outbox.channel.words[layout.TASKS_ASKED] != self._task_requests_served:
            self.run_periodic_tasks()
        elif self._heap_scan.is_wanted() and self.is_recording:
            with self.guard("keepers"):
                self._heap_scan.take_if_due()

    def _at_oom(self) -> None:
        self._heap_scan.take_at_oom()
        with self.guard("categories"):
            self._training.check_modes(is_last_chance=True)
            self._training.check_parameters()
            self._training.note_pending_state()

    def run_periodic_tasks(self) -> None:
        """Sample what only the job's process can read. It runs on the job's main thread, when the writer asks."""
        if self._is_running_tasks or not self.is_recording:
            return
        try:
            self._is_running_tasks = True
            self._task_requests_served = self.outbox.channel.words[layout.TASKS_ASKED]
            with self.guard("writer"):
                self._start_writer_if_busy()
                self.writer.relay_messages()
                if self.writer.has_failed:
                    self.halt()
            for part, task in list(self._tasks.items()):
                with self.guard(part, partial(self._tasks.pop, part)):
                    task()
        finally:
            self._is_running_tasks = False

    def _start_writer_if_busy(self) -> None:
        if self.writer.is_started:
            return
        words = self.outbox.channel.words
        if self.steps or words[layout.SEQ] >= _BUSY_EVENTS or words[layout.CPU_BYTES] >= _BUSY_BYTES:
            self.writer.start()
        else:
            words[layout.TASKS_ASKED] += 1  # look again after the next op

    def _record_exit_with_new_writer(self, ending: dict[str, Any], is_final: bool, why: str) -> None:
        """Without an exit record, the job would look as if it had been killed."""
        writer = WriterHandle(**self.writer.arguments)
        outbox = Outbox(writer.channel, self.launch.now_ns)
        for what, reason in (self.outbox.missed | {"writer": why}).items():
            outbox.missing(what, reason)
        for word in (layout.SEQ, layout.STEP):
            writer.channel.words[word] = self.writer.channel.words[word]
        outbox.set_facts(**self.outbox.facts)
        outbox.tell("stop", ending, is_final)
        outbox.tell("release", False)
        writer.start()
        writer.flush(TIMEOUT_S)
        writer.close()


hide_from_compiler(Recorder.run_periodic_tasks)
hide_from_compiler(Recorder._at_oom)
