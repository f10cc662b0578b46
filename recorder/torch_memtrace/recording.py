"""One process's recording, as its sources see it. session/recorder.py adds starting, stopping and periodic work."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.guarding import Catching
from torch_memtrace.common.messages import failure_of, print_once
from torch_memtrace.environment.settings import Settings
from torch_memtrace.probe.interface import Probe

_Source = TypeVar("_Source")


class Recording(ABC):
    def __init__(self, settings: Settings, probe: Probe, mode: str, outbox: Outbox) -> None:
        self.settings, self.probe, self.mode, self.outbox = settings, probe, mode, outbox
        self.steps = 0
        self.counts_optimizer_steps = self.records_allocations = True
        self.rank_is_certain = False
        self._sources: dict[type, object] = {}

    @abstractmethod
    def finish_step(self) -> None: ...

    @abstractmethod
    def announce_exit(self, is_certain: bool, **facts: Any) -> None:
        """The process is about to call `_exit` or `exec`."""

    def add_source(self, source: _Source) -> _Source:
        self._sources[type(source)] = source
        return source

    def source(self, kind: type[_Source]) -> _Source:
        """Hooks outlive a recording, so they look up its state here."""
        return cast(_Source, self._sources[kind])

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

    def guard(self, part: str, on_failure: Callable[[], object] | None = None) -> Catching:
        """An error inside is printed once and loses that part of the trace. It never reaches the job."""
        return Catching((Exception,), partial(self._report, part, on_failure))

    def _report(self, part: str, on_failure: Callable[[], object] | None, error: Exception) -> None:
        if isinstance(error, RecursionError):  # the job is near its recursion limit; a later call will succeed
            return
        if on_failure is not None:
            on_failure()
        reason, line = failure_of(part, error)
        self.outbox.missing(part, reason)
        print_once(line, part)
