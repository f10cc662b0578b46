"""Hides a block of a size of its own in each kind of place, takes a census, and says if any of its code ran."""

import asyncio
import collections
import concurrent.futures
import functools
import gc
import sys
import threading
import weakref

import numpy as np
import torch
import truth
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_memtrace

DEVICE = sys.argv[1]
ran = []


def block(number, **options):
    return torch.ones(number << 10, dtype=torch.float16, device=options.pop("device", DEVICE), **options)


def spy(name, result=None):
    return lambda *arguments: ran.append(name) or result


class Hostile:
    __getattr__, __repr__, __eq__ = spy("getattr"), spy("repr", ""), spy("eq")
    __hash__, __len__, __iter__ = spy("hash", 1), spy("len", 1), spy("iter", iter(()))
    __class__, __dict__, lazy = property(spy("class")), property(spy("dict")), property(spy("property"))

    def __init__(self, tensor):
        self.secret = tensor


class HostileList(list):
    __iter__, __len__, __getitem__ = spy("iter"), spy("len", 0), spy("getitem")


class HostileTensor(torch.Tensor):
    grad_fn, grad, _cdata = property(spy("grad_fn")), property(spy("grad")), property(spy("cdata"))

    @classmethod
    def __torch_function__(cls, *arguments, **options):
        ran.append("torch_function")


class Slotted:
    __slots__ = ("inside", "next")

    def __init__(self, inside, following=None):
        self.inside, self.next = inside, following


class Keeping(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mask = block(12)
        ctx.save_for_backward(block(13))
        return x.clone()


class Loop:
    def __init__(self):
        self.me, self.tensor = self, block(14)


@functools.lru_cache(maxsize=7)
def cached(key):
    return block(8)


def closure():
    captured = block(6)
    return lambda: captured


def produce():
    pending = block(7)
    yield pending


async def wait():
    awaited = block(19)
    await asyncio.sleep(0)
    return awaited


def fail():
    doomed = block(9)
    raise ValueError(len(doomed))


def on_thread(ready):
    on_stack = block(15)
    ready.set()
    threading.Event().wait()
    return on_stack


def mutate(shared, done):
    while not done.is_set():
        shared.append({object(): [torch.ones(1, requires_grad=True).exp()]})
        if len(shared) > 50:
            shared.pop(0).popitem()[1][0].backward()


def recomputed(x):
    ran.append("forward")
    return x.exp()


def main():
    global results, features, model, losses, getter, stream, errors, array, recent, future, applied, coroutine
    global hostile, hostile_list, hostile_tensor, chain, hooked, packed, checkpointed, storage, pinned, proxy
    results = {"patient 17": [block(1)], "patient 18": []}
    features = [block(2)[:4]]
    model = nn.ModuleDict({"body": nn.Sequential(nn.Identity())})
    model.body[0].weight = nn.Parameter(block(3))
    model.body[0].weight.grad = block(4)[: 3 << 10]
    leaf = torch.ones(1, device=DEVICE, requires_grad=True)
    losses = [(block(5) * leaf).sum()]
    getter, stream, coroutine = closure(), produce(), wait()
    next(stream), coroutine.send(None), cached("patient 19")
    try:
        fail()
    except ValueError as error:
        errors = [error]
    array = np.asarray(block(10, device="cpu"))[2:]
    recent = collections.deque([block(11)], maxlen=5)
    applied = Keeping.apply(leaf)
    Loop()
    future = concurrent.futures.Future()
    future.set_result(block(16))
    hostile, hostile_list = Hostile(block(17)), HostileList([block(18)])
    hostile_tensor, proxy = torch.Tensor._make_subclass(HostileTensor, block(20)), weakref.proxy(hostile)
    chain = Slotted(None, Slotted(None, Slotted(None, Slotted(block(21)))))
    hooked = torch.ones(1, requires_grad=True)
    hooked.register_hook(functools.partial(torch.mul, other=block(22)))
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach(), spy("unpack")):
        packed = (block(23) * leaf).sum()
    checkpointed = checkpoint(recomputed, block(24, requires_grad=True), use_reentrant=False).sum()
    storage = block(25).untyped_storage()
    pinned = block(32, device="cpu", pin_memory=True) if DEVICE == "cuda" else None
    threading.Thread(target=on_thread, args=(ready := threading.Event(),), daemon=True).start()
    ready.wait()
    local = block(26)
    deleted = weakref.ref(doomed := block(27))

    ran.clear()
    collections_before = gc.get_stats()
    torch_memtrace.census()
    del doomed
    truth.tell(ran=ran, kept_alive=deleted() is not None, collected=gc.get_stats() != collections_before)
    truth.tell(allocated=torch.cuda.memory_allocated() + (27 << 11) if DEVICE == "cuda" else None)

    sys.setswitchinterval(1e-5)
    threading.Thread(target=mutate, args=([], done := threading.Event())).start()
    for _ in range(int(sys.argv[2])):
        threading.Event().wait(0.01)
        torch_memtrace.census()
    done.set()
    return local


gc.disable()
main()
