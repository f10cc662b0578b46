"""Replay one GPU's event rows as the entries and the segments of a PyTorch snapshot."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges
from torch_memtrace.schema import UNKNOWN, Kind

Row = dict[str, int]
Frames = Callable[[int], list[dict[str, Any]]]

_SMALL_SEGMENT_BYTES = 2 << 20
_MADE_UP_ADDRESSES = 1 << 52  # above any real one, and still exact in the viewer's JavaScript


class DeviceHistory:
    """An entry's size is the block's, not the request's, so that the viewer's peak is the allocator's."""

    def __init__(self, device: int, frames: Frames) -> None:
        self._device, self._frames = device, frames
        self.entries: list[dict[str, Any]] = []
        self._live: dict[int, Block] = {}  # by allocation id
        self._deferred: set[int] = set()
        self._space = AddressSpace()
        self._next_address = _MADE_UP_ADDRESSES
        self._ts_ns = 0
        self._opened = False

    def jump_to(self, checkpoint: list[Row], *, with_segments: bool) -> None:
        """Skip missing events. Frees go first, so that the total never rises above both ends."""
        blocks = {
            row["allocation_id"]: row for row in checkpoint if row["kind"] in (Kind.LIVE_BLOCK, Kind.LIVE_DEFERRED)
        }
        self._ts_ns = max(self._ts_ns, checkpoint[0]["ts_ns"])
        for allocation_id in [key for key in self._live if key not in blocks]:
            self._free(allocation_id, Kind.FREE)
        if with_segments:
            self._move_segments(checkpoint)
        for allocation_id, row in blocks.items():
            if row["kind"] == Kind.LIVE_DEFERRED and allocation_id in self._live:
                self._free(allocation_id, Kind.FREE_DEFERRED)
        for allocation_id, row in blocks.items():
            if row["kind"] == Kind.LIVE_BLOCK and allocation_id not in self._live:
                self._allocate(row)
        self._opened = True

    def apply(self, row: Row) -> None:
        kind, self._opened = row["kind"], True
        self._ts_ns = max(self._ts_ns, row["ts_ns"])
        if kind == Kind.ALLOC:
            self._allocate(row)
        elif kind in (Kind.FREE, Kind.FREE_DEFERRED, Kind.FREE_COMPLETED) and row["allocation_id"] in self._live:
            self._free(row["allocation_id"], kind)
        elif Kind.SEGMENT_ALLOC <= kind <= Kind.SEGMENT_UNMAP:
            self._reserve(kind, self._block(row))

    def fail(self, oom: dict[str, Any]) -> None:
        request = Block(
            self._device, 0, oom["requested_bytes"] or 0, site_id=oom["site_id"] or 0, stream=oom["stream"] or 0
        )
        self._record("oom", request, self._frames(request.site_id))
        self.entries[-1]["device_free"] = oom["device_free_bytes"] or 0
        del self.entries[-1]["addr"]

    def segments(self) -> list[dict[str, Any]]:
        live = Ranges()
        for block in sorted(self._live.values(), key=lambda block: block.address):
            live.add(block)
        segments = [self._segment(s, live.within(s), expandable=False) for s in self._space.segments]
        segments += [self._segment(s, live.within(s), expandable=True) for s in self._space.mappings]
        for block in live:  # a profiler trace has blocks and no segments
            if not (self._space.segments.containing(block.address) or self._space.mappings.containing(block.address)):
                segments.append(self._segment(block, [block], expandable=True))
        return segments

    def _block(self, row: Row) -> Block:
        address = row["address"]
        if address in (0, UNKNOWN):
            address, self._next_address = self._next_address, self._next_address + row["bytes"]
        return Block(
            self._device, address, row["bytes"], site_id=row["site_id"], stream=row["stream"], pool=row["pool"],
            allocation_id=row["allocation_id"],
        )  # fmt: skip

    def _allocate(self, row: Row) -> None:
        block = self._live[row["allocation_id"]] = self._block(row)
        if self._opened or block.site_id:  # a block with no entry could not show its stack once it is freed
            self._record("alloc", block, self._frames(block.site_id))

    def _free(self, allocation_id: int, kind: int) -> None:
        block, frames = self._live[allocation_id], self._frames(0)
        if allocation_id not in self._deferred:
            self._record("free_requested", block, frames)
        if kind == Kind.FREE_DEFERRED:
            self._deferred.add(allocation_id)
        else:
            self._record("free_completed", block, frames)
            self._deferred.discard(allocation_id)
            del self._live[allocation_id]

    def _reserve(self, kind: int, segment: Block) -> None:
        self._space.apply(kind, segment)
        if self._opened:
            self._record(Kind(kind).name.lower(), segment, self._frames(segment.site_id))

    def _move_segments(self, checkpoint: list[Row]) -> None:
        target = AddressSpace()
        for row in checkpoint:
            if row["kind"] in (Kind.LIVE_SEGMENT, Kind.LIVE_MAPPING):
                target.apply(row["kind"], self._block(row))
        for old, new, release, reserve in (
            (self._space.segments, target.segments, Kind.SEGMENT_FREE, Kind.SEGMENT_ALLOC),
            (self._space.mappings, target.mappings, Kind.SEGMENT_UNMAP, Kind.SEGMENT_MAP),
        ):
            for kind, changed in ((release, _only_in(old, new)), (reserve, _only_in(new, old))):
                for segment in changed:
                    self._reserve(kind, segment)

    def _record(self, action: str, block: Block, frames: list[dict[str, Any]]) -> None:
        entry = {"action": action, "addr": block.address, "size": block.bytes, "stream": block.stream, "frames": frames}
        self.entries.append(entry | {"time_us": self._ts_ns // 1000} if self._ts_ns > 0 else entry)

    def _segment(self, segment: Block, held: Iterable[Block], *, expandable: bool) -> dict[str, Any]:
        blocks, position = [], segment.address
        end = Block(self._device, segment.address + segment.bytes, 0)
        for block in (*held, end):
            if block.address > position:
                blocks.append(self._describe(Block(self._device, position, block.address - position), "inactive"))
            if block is not end:
                waiting = block.allocation_id in self._deferred
                blocks.append(self._describe(block, "active_pending_free" if waiting else "active_allocated"))
            position = block.address + block.bytes
        active = sum(block["size"] for block in blocks if block["state"] != "inactive")
        return {
            "device": self._device, "address": segment.address, "total_size": segment.bytes, "stream": segment.stream,
            "allocated_size": sum(block["size"] for block in blocks if block["state"] == "active_allocated"),
            "active_size": active, "requested_size": active, "segment_pool_id": (0, segment.pool),
            "segment_type": "small" if segment.bytes <= _SMALL_SEGMENT_BYTES else "large",
            "is_expandable": expandable, "frames": self._frames(0), "blocks": blocks,
        }  # fmt: skip

    def _describe(self, block: Block, state: str) -> dict[str, Any]:
        sizes = {"size": block.bytes, "requested_size": block.bytes}
        return {"address": block.address, **sizes, "state": state, "frames": self._frames(block.site_id)}


def _only_in(these: Ranges, those: Ranges) -> list[Block]:
    return [s for s in these if (other := those.at(s.address)) is None or other.bytes != s.bytes]
