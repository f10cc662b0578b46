"""One process's trace: its probe, its sources, and the link to its writer."""

import gc
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from torch_memtrace import user_code
from torch_memtrace.guarding import Catching
from torch_memtrace.messages import failure_of, say
from torch_memtrace.probe.interface import Probe
from torch_memtrace.session import identity, orphans, ray_job
from torch_memtrace.session.launch import Launch, safe_name
from torch_memtrace.session.link import PATIENCE_S, Link
from torch_memtrace.session.outbox import Outbox
from torch_memtrace.session.settings import Settings
from torch_memtrace.sources import (
    census,
    children,
    code_names,
    cuda,
    distributed,
    heap,
    labels,
    loaders,
    modules,
    notebook,
    refusals,
    rpc,
    training,
)
from torch_memtrace.sources.patching import hide_from_compiler
from torch_memtrace.writing import channel as layout

# A forked child gets a writer, and a place in the run, once it has done this much.
_WORTHWHILE_EVENTS, _WORTHWHILE_BYTES = 200, 1 << 20
_HASTY_PATIENCE_S = 1.0


class Recorder:
    def __init__(self, settings: Settings, launch: Launch, probe: Probe, mode: str, is_forked: bool) -> None:
        self.settings, self.launch, self.probe, self.mode, self.is_forked = settings, launch, probe, mode, is_forked
        self.steps = 0
        self.counts_optimizer_steps = self.records_allocations = True
        self.rank_is_certain = self.is_recording = False
        name = f"{safe_name(os.uname().nodename)}-{os.getpid()}-{os.urandom(2).hex()}"
        self.link = Link(
            directory=os.path.join(launch.directory, name),
            max_size=settings.max_size,
            clock_offset_ns=launch.clock_offset_ns,
            root_pid=launch.root_pid,
            user_code=user_code.of_this_program(),
        )
        self.outbox = Outbox(self.link.channel, launch.now_ns)

        self.code_names = code_names.CodeNames(self)
        self.labels = labels.Labels(self)
        self.modules = modules.Modules(self)
        self.training = training.Training(self)
        self.groups = distributed.Groups(self)
        self.loaders = loaders.Loaders(self)
        self.cuda = cuda.Cuda(self)
        self.holdings = rpc.Holdings(self)
        self.census = census.Census(self)
        self._heap = heap.Heap(self.outbox)
        self._chores: dict[str, Callable[[], None]] = {
            "allocations": probe.catch_up,
            "host_memory": self._heap.sample,
            "gpus": self.cuda.sample,
            "groups": self.groups.sample,
            "rpc_state": self.holdings.sample,
            "cells": notebook.Cells(self.outbox).sample,
            "ray_job": self.note_ray_job,
            "children": orphans.reap_writers,
            "keepers": self.census.take_if_due,
        }
        self._chores_done, self._is_doing_chores = 0, False

        probe.reset(self.outbox, launch.clock_offset_ns, self.modules.name, self.do_chores, self._at_oom)
        self.outbox.set_facts(launch=launch.id, label=settings.label, mode=mode, started_ns=launch.now_ns())
        self.outbox.set_facts(**identity.process(), **identity.place_in_job())
        self.outbox.set_facts(library_paths=user_code.of_this_program().library_paths)
        self.outbox.set_facts(versions=identity.versions(), settings=identity.tuning_settings())
        self._apply_rank_filter()

    def start(self) -> None:
        if "exit" in self.outbox.facts:
            self.outbox.set_facts(exit=None)
            self.outbox.missing("paused", "recording was stopped for a time; peaks and CPU tensors of then are unknown")
        self.modules.forget()
        self.outbox.tell("start")
        self.probe.start(self.records_allocations, self.settings.shapes)
        if self.mode == "native":
            gc.callbacks.append(self.probe.on_gc)
        self.is_recording = True
        self._start_writer_if_worthwhile()

    def stop(self, ending: dict[str, Any], is_final: bool) -> None:
        with self.guard("ooms"):
            refusals.record(self, ending.get("message") or "")
        if is_final:
            with self.guard("children"):
                children.note_daemons(self)
        self.census.take("exit")
        self._heap.sample_at_next_turn()
        self.do_chores()
        self.halt()
        if not self.is_forked:
            self.link.start()
        self.outbox.facts["exit"] = ending
        self.outbox.tell("stop", ending, is_final)
        # A writer takes a moment to start, and its parent's exit will leave it that moment.
        if self.link.is_started and not (is_final and self.is_forked and self._can_leave_early(ending)):
            is_written = self.link.flush(PATIENCE_S)
            self.link.is_stuck = not (is_written or self.link.has_failed or self.link.has_died)
        if self.link.has_died:
            why = "the process that wrote the trace was killed, and what came afterwards is lost"
            say(f"{why}; the job went on")
            self._say_goodbye_through_a_new_writer(ending, is_final, why)
        elif self.link.has_failed and os.path.isdir(self.link.orders["directory"]):
            self._say_goodbye_through_a_new_writer(
                ending, is_final, "the writer failed, and what came afterwards is lost"
            )
        if self.link.is_stuck:
            say(f"{self.link.orders['directory']} is not answering; the end of the trace may be lost")
        self.link.relay_messages()

    def _can_leave_early(self, ending: dict[str, Any]) -> bool:
        return not self.link.left_a_trace and not ending.get("awaits_status")  # whose file needs the directory

    def note_ray_job(self) -> None:
        if job := ray_job.job_id():
            self.outbox.set_facts(ray_job=job)

    def announce_exit(self, is_certain: bool, **facts: Any) -> None:
        """The process is about to vanish, perhaps because it hangs. So torch is asked nothing, and little awaited."""
        self._start_writer_if_worthwhile()
        if is_certain and self.mode == "native":  # for the checkpoints of the peaks
            self.halt()
        self.outbox.set_facts(**facts)
        if self.link.is_started and not self.is_forked:
            self.link.flush(_HASTY_PATIENCE_S)

    def dismiss(self, discard: bool) -> None:
        """Let the writer go before the process ends."""
        self.halt()
        self.outbox.tell("dismiss", discard)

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
        if self.outbox.channel.words[layout.CHORES_ASKED] != self._chores_done or self.census.is_wanted():
            self.do_chores()

    def _at_oom(self) -> None:
        self.census.take_at_oom()
        with self.guard("categories"):
            self.training.check_modes(is_last_chance=True)
            self.training.check_parameters()

    def do_chores(self) -> None:
        """Sample what can only be seen from inside. With no thread of ours, this runs on the job's when it is asked."""
        if self._is_doing_chores or not self.is_recording:
            return
        try:
            self._is_doing_chores = True
            self._chores_done = self.outbox.channel.words[layout.CHORES_ASKED]
            with self.guard("writer"):
                self._start_writer_if_worthwhile()
                self.link.relay_messages()
                if self.link.has_failed:
                    self.halt()
            for part, chore in list(self._chores.items()):
                with self.guard(part, partial(self._chores.pop, part)):
                    chore()
        finally:
            self._is_doing_chores = False

    def _start_writer_if_worthwhile(self) -> None:
        if self.link.is_started:
            return
        words = self.outbox.channel.words
        if self.steps or words[layout.SEQ] >= _WORTHWHILE_EVENTS or words[layout.CPU_BYTES] >= _WORTHWHILE_BYTES:
            self.link.start()
        else:
            words[layout.CHORES_ASKED] += 1  # look again after the next op

    def _say_goodbye_through_a_new_writer(self, ending: dict[str, Any], is_final: bool, why: str) -> None:
        """Or the job would seem to have been killed."""
        link = Link(**self.link.orders)
        outbox = Outbox(link.channel, self.launch.now_ns)
        for what, reason in (self.outbox.missed | {"writer": why}).items():
            outbox.missing(what, reason)
        for word in (layout.SEQ, layout.STEP):
            link.channel.words[word] = self.link.channel.words[word]
        outbox.set_facts(**self.outbox.facts)
        outbox.tell("stop", ending, is_final)
        outbox.tell("dismiss", False)
        link.start()
        link.flush(PATIENCE_S)
        link.close()

    def bind_rank(self, rank: int, world_size: int | None, endpoint: str | None) -> None:
        """A process can have a rank in a process group and another in RPC. The larger world is the job."""
        facts = self.outbox.facts
        if self.rank_is_certain and (facts.get("world_size") or 0) >= (world_size or 0):
            return
        # A private group of one, made inside a launcher's rank, is not the job either.
        if world_size == 1 and (facts.get("world_size") or 0) > 1:
            return
        self.rank_is_certain = True
        self.outbox.set_facts(rank=rank, world_size=world_size, endpoint=facts.get("endpoint") or endpoint)
        self._apply_rank_filter()

    def _apply_rank_filter(self) -> None:
        if not self.settings.records_allocations_of(self.outbox.facts.get("rank")):
            self.probe.stop_allocations()
            self.records_allocations = False
            self.outbox.tell("no_allocations")
            self.outbox.missing("allocations", "TORCH_MEMTRACE_RANKS leaves this rank out")

    def guard(self, part: str, on_failure: Callable[[], object] = tuple) -> Catching:
        """A failure inside costs one line and that part of the trace, never the job."""
        return Catching((Exception,), partial(self._report, part, on_failure))

    def _report(self, part: str, on_failure: Callable[[], object], error: Exception) -> None:
        if not isinstance(error, RecursionError):  # the job is near its limit, and there will be another time
            on_failure()
            reason, line = failure_of(part, error)
            self.outbox.missing(part, reason)
            say(line, part)


hide_from_compiler(Recorder.do_chores)
hide_from_compiler(Recorder._at_oom)
