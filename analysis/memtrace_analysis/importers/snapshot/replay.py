"""Turn one device's entries and final state into an opening state and the events that follow it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.history import Event, Mark
from memtrace_analysis.importers.snapshot.state import Blocks, DeviceState
from torch_memtrace.replay.address_space import Block, Ranges
from torch_memtrace.replay.block_sizes import BlockSizes
from torch_memtrace.schema import Kind

_OPPOSITE_ACTIONS = {
    "segment_alloc": "segment_free",
    "segment_free": "segment_alloc",
    "segment_map": "segment_unmap",
    "segment_unmap": "segment_map",
}  # each is also the name of a Kind
_FREES = ("free_requested", "free_completed", "free")


class DeviceReplay:
    def __init__(
        self, device: int, final: DeviceState, blocks: Blocks, sizes: BlockSizes, in_optimizer: Callable[[int], bool]
    ) -> None:
        self._device, self._final, self._blocks, self._sizes = device, final, blocks, sizes
        self._in_optimizer = in_optimizer
        self._space = final.space
        self._active = Ranges()
        self._deferred: set[int] = set()
        self.opening: list[Event] = []
        self.events: list[Event] = []
        self.estimated_sizes = False
        self.unexplained = 0  # blocks whose allocation or free the entries lack

    def run(self, entries: list[dict[Any, Any]]) -> None:
        actions = [values.text(entry.get("action")) for entry in entries]
        completions_recorded = "free_completed" in actions  # skip_actions can leave either kind of free out
        survivors = self._rewind(entries, actions)
        ts_ns = 0
        for index, (entry, action) in enumerate(zip(entries, actions, strict=True)):
            ts_ns = max(ts_ns, (values.optional_count(entry.get("time_us"), 1 << 52) or 0) * 1000)
            if action == "alloc":
                self._allocate(ts_ns, entry, survivors.get(index))
            elif action in _FREES:
                follower = entries[index + 1] if actions[index + 1 : index + 2] == ["free_completed"] else {}
                waits = action == "free_requested" and completions_recorded and follower.get("addr") != entry["addr"]
                self._free(ts_ns, entry["addr"], waits, self._blocks.stacks.read(entry.get("frames")).site.phase)
            elif action in _OPPOSITE_ACTIONS:
                self.events.append(Event(ts_ns, Kind[action.upper()], self._block(entry)))
                self._space.apply(Kind[action.upper()], self.events[-1].block)
            elif action == "oom":
                self._fail(ts_ns, entry)
        self._reach_final_state(ts_ns)

    def _block(self, entry: dict[Any, Any]) -> Block:
        block = self._blocks.make(self._device, entry.get("addr"), entry.get("size"), entry)
        block.requested_bytes = block.bytes
        return block

    def _rewind(self, entries: list[dict[Any, Any]], actions: list[str]) -> dict[int, Block]:
        """Undo the entries to find the opening state. Returns the final blocks, by the entry that made them."""
        untouched = dict(self._final.blocks)
        freed_later: dict[int, dict[Any, Any]] = {}
        deferred = set(self._final.deferred)
        survivors = {}
        for index in reversed(range(len(entries))):
            entry, action = entries[index], actions[index]
            if action in _OPPOSITE_ACTIONS:
                self._space.apply(Kind[_OPPOSITE_ACTIONS[action].upper()], self._block(entry))
            elif action == "alloc" or action in _FREES:
                address = values.count(entry.get("addr"), "an entry's address")
                deferred.discard(address)
                if action == "alloc":
                    if address in untouched:
                        survivors[index] = untouched.pop(address)
                    freed_later.pop(address, None)
                elif not (action == "free_requested" and address in untouched and address in self._final.deferred):
                    untouched.pop(address, None)
                    freed_later[address] = entry
        self._open(list(untouched.values()), [self._block(entry) for entry in freed_later.values()], deferred)
        return survivors

    def _open(self, exact: list[Block], estimated: list[Block], deferred: set[int]) -> None:
        for block in exact + estimated:
            self._active.add(block)
        for block in estimated:
            self._active.pop(block.address)
            self._estimate(block)
            self._active.add(block)
        self._deferred = deferred
        self.opening = [
            *(Event(0, Kind.LIVE_SEGMENT, copy.copy(segment)) for segment in self._space.segments),
            *(Event(0, Kind.LIVE_MAPPING, copy.copy(mapping)) for mapping in self._space.mappings),
            *(Event(0, Kind.LIVE_DEFERRED if b.address in deferred else Kind.LIVE_BLOCK, b) for b in self._active),
        ]

    def _estimate(self, block: Block) -> None:
        block.bytes = self._sizes.of(block, self._space, self._active)
        self.estimated_sizes = True

    def _allocate(self, ts_ns: int, entry: dict[Any, Any], survivor: Block | None) -> None:
        block = survivor or self._block(entry)
        if self._active.at(block.address):
            self._free(ts_ns, block.address, waits=False)
            self.unexplained += 1
        if survivor is None:
            self._estimate(block)
        if entry.get("frames") or not block.site_id:
            self._blocks.attribute(block, entry.get("frames"), in_optimizer=self._in_optimizer(ts_ns))
        self._active.add(block)
        self.events.append(Event(ts_ns, Kind.ALLOC, block))

    def _free(self, ts_ns: int, address: int, waits: bool, phase: str | None = None) -> None:
        block = self._active.at(address)
        if block is None or (waits and address in self._deferred):
            return
        if address in self._deferred:
            kind = Kind.FREE_COMPLETED
            self._deferred.remove(address)
        else:
            kind = Kind.FREE_DEFERRED if waits else Kind.FREE
            block.freed_phase = "optimizer" if phase == "other" and self._in_optimizer(ts_ns) else phase
        if waits:
            self._deferred.add(address)
        else:
            self._active.pop(address)
        self.events.append(Event(ts_ns, kind, block))

    def _fail(self, ts_ns: int, entry: dict[Any, Any]) -> None:
        request = self._blocks.make(self._device, 0, 0, entry)
        request.requested_bytes = values.count(entry.get("size"), "a size")
        self._blocks.attribute(request, entry.get("frames"), in_optimizer=self._in_optimizer(ts_ns))
        device_free = values.optional_count(entry.get("device_free"), 1 << 50)
        self.events.append(Event(ts_ns, Mark.OOM, request, device_free=device_free))

    def _reach_final_state(self, ts_ns: int) -> None:
        """End in the snapshot's state even if entries are missing."""
        final = self._final
        for block in list(self._active):
            gone = final.blocks.get(block.address) is not block
            if gone or block.address in final.deferred:
                self._free(ts_ns, block.address, waits=not gone)
            if gone:
                self.unexplained += 1
        for block in final.blocks.values():
            if self._active.at(block.address) is None and block.address not in final.deferred:
                self.events.append(Event(ts_ns, Kind.ALLOC, block))
                self.unexplained += 1
