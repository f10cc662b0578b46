"""One process's trace: its probe, sources, writer and sampler."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import Any

from torch_memtrace import identity
from torch_memtrace.launch import Launch, safe_name
from torch_memtrace.messages import say
from torch_memtrace.outbox import Outbox
from torch_memtrace.probe.interface import Probe
from torch_memtrace.sampler import Sampler, Task
from torch_memtrace.settings import Settings
from torch_memtrace.sources import cuda, distributed, endings, gpu, host, labels, modules, rpc
from torch_memtrace.store import Store
from torch_memtrace.writer import Writer


class Recorder:
    def __init__(self, settings: Settings, launch: Launch, probe: Probe, mode: str) -> None:
        self.settings, self.launch, self.probe, self.mode = settings, launch, probe, mode
        self.pid = os.getpid()
        self.outbox = Outbox(launch.now_ns)
        self.steps = 0
        self.counts_optimizer_steps = True
        self.rank_is_certain = False

        self.labels = labels.Labels(self)
        self.modules = modules.Modules(self)
        self.groups = distributed.Groups(self)
        self.host = host.Host(self)
        self.cuda = cuda.Cuda(self)
        self._gpu = gpu.GpuPoller(self)
        tasks = [
            Task("gpus", self.cuda.sample, follows_gpu_events=True, longest_pause_s=1),
            Task("nvml", self._gpu.sample, follows_gpu_events=True, longest_pause_s=5),
            Task("host_limits", self.host.sample_limits, longest_pause_s=1),
            Task("host_memory", self.host.sample_processes),
            Task("host_growth", self.host.sample_new_high, least_share=0.05),
            Task("groups", self.groups.sample, longest_pause_s=1),
            Task("rpc_state", rpc.Holdings(self).sample, longest_pause_s=1),
            Task("exception", lambda _: endings.notice_exception(self), longest_pause_s=0),
        ]
        self._sampler = Sampler(tasks, self.report_failure)
        name = f"{safe_name(os.uname().nodename)}-{self.pid}-{os.urandom(2).hex()}"
        store = Store(os.path.join(launch.directory, name), settings.max_size)
        self.writer = Writer(probe, self.outbox, store, self._sampler.notice_gpu_event, probe.stop)

        probe.reset(launch.clock_offset_ns, self.modules.name)
        self.outbox.set_facts(launch=launch.id, label=settings.label, mode=mode, started_ns=launch.now_ns())
        self.outbox.set_facts(**identity.process(), **identity.place_in_job())
        self.outbox.set_facts(versions=identity.versions(), settings=identity.tuning_settings())
        self._apply_rank_filter()

    def start(self) -> None:
        if "exit" in self.outbox.facts:
            self.outbox.set_facts(exit=None)
            self.outbox.missing("paused", "recording was stopped for a time; peaks and CPU tensors of then are unknown")
        self.modules.forget()
        self.probe.start(self.writer.records_allocations, self.settings.shapes)
        if self.mode == "native":
            gc.callbacks.append(self.probe.on_gc)
        self.writer.start()
        self._sampler.start()

    def stop(self, ending: dict[str, Any], discard: bool = False) -> None:
        self.leave_gc()
        self._sampler.finish()
        self._gpu.resign()
        self.probe.stop()
        self.outbox.set_facts(exit=ending)
        self.writer.finish(discard)

    def leave_gc(self) -> None:
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self.probe.on_gc)

    def finish_step(self) -> None:
        self.steps += 1
        self.probe.step()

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
            self.writer.records_allocations = False
            self.outbox.missing("allocations", "TORCH_MEMTRACE_RANKS leaves this rank out")

    def report_failure(self, part: str, error: Exception) -> None:
        self.outbox.missing(part, f"the recorder failed with {type(error).__name__}")
        say(f"cannot record {part}: {type(error).__name__}: {error}; the job goes on", part)

    @contextlib.contextmanager
    def guard(self, part: str) -> Iterator[None]:
        """A failure inside costs one line and that part of the trace, never the job."""
        try:
            yield
        except Exception as error:
            self.report_failure(part, error)
