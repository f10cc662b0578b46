"""The allocator's state when a snapshot was taken, in any of the shapes that PyTorch has written."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.snapshot.stacks import Stacks
from torch_memtrace.replay.address_space import AddressSpace, Block


@dataclass
class DeviceState:
    space: AddressSpace = field(default_factory=AddressSpace)
    blocks: dict[int, Block] = field(default_factory=dict)
    deferred: set[int] = field(default_factory=set)  # addresses of blocks that wait for another stream


class Blocks:
    """Makes blocks from a snapshot's dictionaries, numbering streams and pools by first use."""

    def __init__(self, stacks: Stacks) -> None:
        self.stacks = stacks
        self._streams = {0: 0}
        self._pools = {(0, 0): 0}

    def make(self, device: int, address: Any, size: Any, record: dict[Any, Any]) -> Block:
        stream, pool = record.get("stream"), record.get("segment_pool_id") or record.get("pool_id")
        block = Block(device, values.count(address, "an address"), values.size(size, "a size"))
        if type(stream) is int:
            block.stream = self._streams.setdefault(stream, len(self._streams))
        if isinstance(pool, (tuple, list)) and len(pool) == 2 and type(pool[0]) is type(pool[1]) is int:
            block.pool = self._pools.setdefault((pool[0], pool[1]), len(self._pools))
        return block

    def attribute(self, block: Block, frames: Any, *, in_optimizer: bool = False) -> None:
        site, block.category = self.stacks.read(frames)
        if in_optimizer and site.phase in ("other", "zero_grad"):
            site = site._replace(phase="optimizer")
        block.phase, block.site_id = site.phase, self.stacks.sites.site_id(site)


def read_state(segments: list[dict[Any, Any]], blocks: Blocks) -> defaultdict[int, DeviceState]:
    devices: defaultdict[int, DeviceState] = defaultdict(DeviceState)
    for segment in segments:
        device = values.ordinal(segment.get("device", 0))
        state = devices[device]
        reserved = blocks.make(device, segment.get("address"), segment.get("total_size"), segment)
        if segment.get("is_expandable") is True:
            state.space.mappings.join(reserved)
        else:
            state.space.segments.add(reserved)
        address = reserved.address  # older blocks have none, but they fill their segment in order
        for record in values.records(segment.get("blocks"), "a segment's blocks"):
            block = blocks.make(device, record.get("address", address), record.get("size"), segment)
            address = block.address + block.bytes
            status = values.text(record.get("state"))
            if status.startswith("active"):
                _describe(block, record, blocks)
                state.blocks[block.address] = block
                if status != "active_allocated":
                    state.deferred.add(block.address)
    return devices


def _describe(block: Block, record: dict[Any, Any], blocks: Blocks) -> None:
    history = record.get("history")
    latest = values.mapping(history[0]) if isinstance(history, list) and history else {}
    requested = record.get("requested_size", latest.get("real_size"))
    if requested is not None:
        block.requested_bytes = values.size(requested, "a requested size")
    if frames := record.get("frames") or latest.get("frames"):
        blocks.attribute(block, frames)
