"""Two asyncio tasks take turns inside regions of their own."""

import asyncio
import contextvars

import torch

import torch_memtrace

others = [contextvars.ContextVar(f"other {number}") for number in range(100)]


def block(size):
    return torch.empty(size, dtype=torch.uint8)


async def serve(name, size):
    with torch_memtrace.region(name):
        for variable in others:
            variable.set(name)
        for _ in range(3):
            await asyncio.sleep(0)
            block(size)
        await asyncio.to_thread(block, size + 1)
    block(size + 2)


async def main():
    with torch_memtrace.region("server"):
        requests = asyncio.gather(serve("a", 1000), serve("b", 2000))
    await asyncio.sleep(0)
    block(3000)
    await requests


asyncio.run(main())
