"""Random runs, each with a plain log of what happened to check the views against."""

import contextlib
import random
from dataclasses import dataclass, field

from support.synthetic import MS, Run

DEVICES = {0: "cuda:0", 1: "cuda:1", -1: "cpu"}
IMPLIED = {"forward": "activation", "backward": "temporary", "optimizer": "temporary", "other": "unknown"}


@dataclass
class Block:
    process_id: int
    device: str
    allocation_id: int
    bytes: int
    phase: str
    step: int
    category: str
    allocated_ns: int
    freed: tuple | None = None  # (ts_ns, seq)
    row: dict = field(default=None, repr=False)

    def live_at(self, ts_ns=None, seq=None):
        if seq is not None:
            return self.allocation_id <= seq and (self.freed is None or self.freed[1] > seq)
        return self.allocated_ns <= ts_ns and (self.freed is None or self.freed[0] > ts_ns)


def random_run(directory, seed, *, processes, events, gaps=False):
    """Write a run whose processes share two GPUs, and return its blocks. Many events share a time."""
    chance = random.Random(seed)
    run = Run(directory)
    members = [run.process(rank=rank, world_size=processes, gpus=["GPU-a", "GPU-b"]) for rank in range(processes)]
    sites = [{phase: member.site(phase=phase) for phase in IMPLIED} for member in members]
    blocks, live = [], [[] for _ in members]

    def act(rank):
        member, draw = members[rank], chance.random()
        run.tick = chance.choice([0, 1000, MS])
        if draw < 0.47 or not live[rank]:
            phase, device = chance.choice(list(IMPLIED)), chance.choice([0, 0, 1, -1])
            row = member.alloc(512 * chance.randint(1, 9), sites[rank][phase], device)
            facts = (row["allocation_id"], row["bytes"], phase, member.steps, IMPLIED[phase], row["allocated_ns"])
            live[rank].append(Block(rank, DEVICES[device], *facts, row=row))
            blocks.append(live[rank][-1])
        elif draw < 0.92:
            block = live[rank].pop(chance.choice([-1, -1, chance.randrange(len(live[rank]))]))
            member.free(block.row, deferred=chance.random() < 0.15)
            block.freed = (member.last_ns, member.seq)
        elif draw < 0.95:
            block = chance.choice(live[rank])
            block.category = chance.choice(["parameter", "gradient"])
            member.label(block.row, block.category)
        elif draw < 0.98 and member.deferred:
            member.complete(next(iter(member.deferred.values())))
        else:
            member.step()

    for _ in range(events):
        rank, rare = chance.randrange(processes), chance.random() * events
        started = members[rank].seq > 0
        with members[rank].gap() if gaps and started and rare < 3 else contextlib.nullcontext():
            for _ in range(12 if rare < 3 else 1):
                act(rank)
        if started and 3 < rare < 7:
            members[rank].roll()
        elif started and 7 < rare < 9:
            members[rank].oom(1 << 40)
    run.write()
    return blocks


def levels(blocks):
    """(ts_ns, process_id, seq, total) after each allocation and free of `blocks`, in the order that defines a peak."""
    changes = [(b.allocated_ns, b.process_id, b.allocation_id, b.bytes) for b in blocks]
    changes += [(b.freed[0], b.process_id, b.freed[1], -b.bytes) for b in blocks if b.freed]
    total = 0
    return [(*when, total := total + change) for *when, change in sorted(changes)]


def of(blocks, row):
    """The blocks of the process and device that `row` is about."""
    return [block for block in blocks if (block.process_id, block.device) == (row["process_id"], row["device"])]
