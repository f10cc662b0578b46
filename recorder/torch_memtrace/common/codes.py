"""The numbers in event rows, and a row's layout in the channel. The job needs these, and does not import pyarrow."""

import enum
import struct

CPU = -1
PINNED = -2  # blocks that the pinned allocator holds, in use or cached
UNKNOWN = -1  # in event columns, which are never null
EXIT_STATUS_FILE = "exit-status"  # in a process's directory: one byte, once the process has called exit()


class Kind(enum.IntEnum):
    """What an event row says."""

    ALLOC = 0
    FREE = 1
    FREE_DEFERRED = 2  # no longer counted as allocated, but another stream still holds the block
    FREE_COMPLETED = 3  # ends a FREE_DEFERRED
    LABEL = 4  # a live block's category or owner changed
    SEGMENT_ALLOC = 5
    SEGMENT_FREE = 6
    SEGMENT_MAP = 7  # a range of an expandable segment
    SEGMENT_UNMAP = 8
    # The rest are checkpoint rows. They share the seq and time of the last event that they include.
    CHECKPOINT = 16  # one per device, with its totals
    LIVE_BLOCK = 17
    LIVE_DEFERRED = 18  # between FREE_DEFERRED and FREE_COMPLETED
    LIVE_SEGMENT = 19
    LIVE_MAPPING = 20  # a mapped range of an expandable segment


# The values of `category` and `freed_in`, by position. With no label, the site implies the category.
CATEGORIES = (
    None, "parameter", "gradient", "optimizer_state", "buffer", "activation", "communication", "workspace",
    "temporary",
)  # fmt: skip
FREED_IN = (None, "backward", "gc")
PHASES = ("other", "forward", "backward", "optimizer")  # as Phase in probe/src/core.h

# As Row in probe/src/events.h. The names are those of schema.EVENTS.
ROW_FIELDS = {
    "seq": "q", "ts_ns": "q", "allocated": "q", "reserved": "q", "step": "i", "kind": "b", "freed_in": "b",
    "allocation_id": "q", "allocated_ns": "q", "bytes": "q", "requested_bytes": "q", "address": "q",
    "allocated_step": "i", "site_id": "i", "stream": "i", "pool": "i", "thread": "i", "owner_id": "i",
    "device": "b", "category": "b",
}  # fmt: skip
# As Pattern and Compact there. The names are those in compact_events.py.
PATTERN_FIELDS = {
    "bytes": "q", "requested_bytes": "q", "address": "q", "site_id": "i", "stream": "i", "pool": "i", "thread": "i",
    "owner_id": "i", "back": "i", "extra_step": "i", "device": "b", "category": "b", "kind": "b", "freed_in": "b",
    "extra_seq": "q", "extra_ns": "q", "extra_allocated": "q", "extra_reserved": "q", "age_seq": "q", "age_ns": "q",
    "age_steps": "i",
}  # fmt: skip
COMPACT_FIELDS = {"jump": "i", "ticks_high": "H", "ticks_low": "B"}
ROW, PATTERN, COMPACT = (
    struct.Struct("".join(fields.values()) + "0q") for fields in (ROW_FIELDS, PATTERN_FIELDS, COMPACT_FIELDS)
)
