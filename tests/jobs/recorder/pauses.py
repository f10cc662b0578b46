"""Starts late, stops and starts again, with no variable set."""

import torch
import truth

import torch_memtrace


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


before = block(1001)
gone = block(1002)
torch_memtrace.start()
torch_memtrace.start()
first = block(1003)
del gone
torch_memtrace.step()
torch_memtrace.stop()
torch_memtrace.stop()
unseen = block(3 << 20)
del first
torch_memtrace.start()
second = block(1005)
torch_memtrace.stop()
truth.tell(allocator=truth.allocator())
