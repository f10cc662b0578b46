"""The questions: what each answers, and which filters it applies."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    examples: tuple[str, ...]
    filters: frozenset[str]
    groupings: tuple[str, ...] = ()  # the values of group_by; the first is the default
    instants: tuple[str, ...] = ()  # the values of at; the first is the default

    def objection(self, key: str, value: object) -> str | None:
        """Why this question cannot apply a filter, if it cannot."""
        if choices := {"group_by": self.groupings, "at": self.instants}.get(key):
            return None if value in choices else f"for `{self.name}` it is one of {', '.join(choices)}"
        if key in self.filters:
            return None
        others = [other.name for other in CATALOG.values() if key in other.filters or (key == "at" and other.instants)]
        return f"`{self.name}` has no such filter (these do: {', '.join(others)})"


PROCESS_FILTERS = frozenset({"ranks", "exclude_ranks", "local_ranks", "nodes", "exclude_nodes", "hosts", "pids"})
_WHO = PROCESS_FILTERS | {"limit"}
_WHERE = _WHO | {"devices", "exclude_devices"}
_SIZE = frozenset({"min_bytes", "max_bytes"})
_STEPS = frozenset({"steps", "min_step", "max_step"})
_WHEN = _STEPS | {"since_seconds", "until_seconds"}
_SOURCE = frozenset({"file", "line", "call"})
_SITE = _SOURCE | {"op", "module", "phase", "region", "exclude_op", "exclude_module", "exclude_phase"}
_CATEGORY = frozenset({"category", "exclude_category"})
_KIND = _SITE | _CATEGORY | {"dtype", "exclude_dtype", "last_dimension"}
BLOCK_FILTERS = _KIND | {"born_min_step", "born_max_step"}
SELECTIONS = frozenset(name for name in _KIND if not name.startswith("exclude_"))

CHANGES = frozenset({
    "batch_size", "batch_factor", "largest_batch", "recorded_batch_size", "checkpoint", "optimizer", "shard",
    "allocator", "gpu", "gpu_memory", "sequence_length", "sequence_factor",
})  # fmt: skip

_ENTRIES = (
    Entry(
        "top_allocations",
        "what is live at each GPU's peak, and which op, module and line allocated it",
        ("top allocations on cuda:0", "which op allocates the most on ranks 0-1", "what is still alive at the end"),
        _WHERE | _SIZE | _WHEN | BLOCK_FILTERS | {"after", "during", "per", "recorded_batch_size", "stack"},
        (
            *("pattern", "site", "block", "op", "module", "category", "phase", "line", "file", "rank", "device"),
            *("layer", "module_pattern", "module_class", "dtype", "shape", "library_line", "function", "region"),
            *("named_module", "model"),
        ),
        ("peak", "end", "failure"),
    ),
    Entry(
        "peak",
        "the most that each rank allocated and reserved, when, and how close the GPU came to full",
        ("peak memory per rank", "how close did we get to OOM", "how much does the optimizer step need"),
        _WHERE | _SIZE | _WHEN | {"phase", "region", "stack"},
        ("rank", "device", "step", "phase", "batch"),
    ),
    Entry(
        "breakdown",
        "what nvidia-smi counts on a GPU, per process: tensors, cache, context, libraries, other jobs",
        ("what is eating gpu 0", "why does nvidia-smi show more than memory_allocated"),
        _WHERE | _WHEN,
        ("rank", "device"),
        ("peak", "end", "failure"),
    ),
    Entry(
        "contexts",
        "the CUDA contexts on each GPU, the call and line that created each, and which are on the wrong GPU",
        ("contexts on gpu 0", "why are there extra processes on gpu 0"),
        _WHERE | _SOURCE | _SIZE | {"stack"},
        ("rank", "device"),
    ),
    Entry(
        "leaks",
        "the lines whose live memory keeps growing after warm-up, and how fast",
        ("is there a memory leak", "are the dataloader workers leaking RAM", "what does gc free"),
        _WHERE | _SIZE | _SITE | _CATEGORY | {"min_step", "max_step", "role", "freed_in", "stack"},
        ("site", "rank"),
    ),
    Entry(
        "keepers",
        "the variables, attributes and containers that keep memory alive, as paths in your code",
        ("what keeps memory alive", "who holds the activations", "what is retaining gradients on gpu 1 at the oom"),
        _WHERE | _SIZE | _SITE | _CATEGORY | {"variable"},
        ("path", "block"),
        ("failure", "peak", "end"),
    ),
    Entry(
        "waste",
        "what the peak holds and does not need, and the fixes that lower it, largest saving first",
        ("how can I reduce peak memory?", "how much memory is wasted"),
        _WHERE | _SIZE,
    ),
    Entry(
        "failure",
        "why the job failed: the first out-of-memory error, what was live then, and what followed",
        ("why did it run out of memory", "why did rank 1 crash"),
        _WHERE | _STEPS | _SITE | {"requested_bytes", "stack"},
        ("rank",),
        ("failure",),
    ),
    Entry(
        "fragmentation",
        "the cache that is reserved and not allocated, its largest free block, and what keeps it from being released",
        ("is memory fragmented", "fragmentation at the failure"),
        _WHERE | _STEPS,
        ("rank", "device"),
        ("failure", "end", "peak"),
    ),
    Entry(
        "timeline",
        "allocated and reserved memory over time, drawn in the terminal",
        ("memory over time", "memory in the last 30 seconds before the crash"),
        (_WHERE | _WHEN) - {"limit"},
        ("time", "step", "rank", "device"),
        ("end", "failure"),
    ),
    Entry(
        "compare",
        "two ranks, devices, steps or phases side by side, each at its own peak, or two modules, ops or dtypes",
        ("compare rank 0 and rank 1", "attention vs mlp", "what changed between step 1 and step 2"),
        _WHERE | _STEPS | _SIZE | _KIND | {"between"},
        ("category", "site", "op", "module", "phase", "line", "file", "layer", "module_pattern"),
        ("peak",),
    ),
    Entry(
        "lifetime",
        "how much of a category, module or op each step allocates, holds, frees and leaves for the next",
        ("are gradients freed between steps", "activations per step"),
        _WHERE | _STEPS | _KIND,
        ("step", "request"),
    ),
    Entry(
        "host_memory",
        "RAM of each rank and its DataLoader workers, pinned memory, /dev/shm and their limits",
        ("cpu ram per rank", "how much pinned memory and /dev/shm is in use"),
        _WHO | _SIZE | _STEPS | {"role"},
        ("rank",),
        ("peak", "end", "failure"),
    ),
    Entry(
        "collectives",
        "the collectives of each rank, with sizes and lines, and where the ranks disagree or wait",
        ("which collectives ran", "who are we waiting for", "all-reduces over 1 MB"),
        _WHERE | _SIZE | _WHEN | _SOURCE | {"op", "exclude_op", "phase", "exclude_phase", "module", "region", "last"},
        ("site", "op", "rank", "call"),
    ),
    Entry(
        "rpc",
        "RPC requests by caller, callee and function, and the memory that they left on the callee",
        ("rpc calls", "what did remote calls allocate on rank 1"),
        _WHO | _SOURCE | _SIZE,
        ("site", "rank"),
    ),
    Entry(
        "settings",
        "how the job really ran: checkpointing, the attention kernel, precision, the optimizer and what is trained",
        ("is gradient checkpointing on", "am I using flash attention", "which optimizer did it use"),
        _WHO | {"setting"},
    ),
    Entry(
        "whatif",
        "the peak with another batch, sequence length, GPU, allocator, optimizer, sharding or activation checkpointing",
        ("would batch 32 fit on a 40 GB card?", "what is the largest batch that fits", "what would checkpointing save"),
        _WHERE | CHANGES,
    ),
)

CATALOG = {entry.name: entry for entry in _ENTRIES}
