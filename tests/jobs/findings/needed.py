"""Correct jobs whose largest tensor is needed, although the ops of one step suggest that it is not."""

import copy
import ctypes
import io
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy
import torch
from scenarios import batch, mlp, run_scenario, trainer, update
from torch.utils._pytree import tree_map_only

ROWS = 40_000


def train(device, next_batch, steps=12):
    model, optimizer = trainer(device, torch.optim.SGD, depth=1)
    for step in range(steps):
        optimizer.zero_grad()
        model(next_batch(step, model)).square().mean().backward()
        optimizer.step()


def table_and(device, read, steps=12):
    """`read` is given the table once, and returns what each step calls."""
    table = torch.zeros(ROWS, 256, device=device)
    each_step = read(table)
    train(device, lambda step, model: (each_step(step), batch(device, 8))[1], steps)


def pointer():
    """A kernel is given raw pointers, as Triton's and bitsandbytes' are."""

    def read(table):
        source, target = ctypes.c_void_p(table.data_ptr()), ctypes.create_string_buffer(64)
        return lambda step: ctypes.memmove(target, source, 64)

    table_and("cpu", read)


def storage_pointer():
    table_and("cpu", lambda table: partial(ctypes.string_at, table.untyped_storage().data_ptr()))


def array():
    table_and("cpu", lambda table: table.numpy().__getitem__)


def dlpack():
    table_and("cpu", lambda table: numpy.from_dlpack(table).__getitem__)


def as_list():
    table_and("cpu", lambda table: lambda step: table[step].tolist())


def saved_at_the_end():
    table_and("cpu", lambda table: lambda step: step == 11 and torch.save(table, io.BytesIO()))


def forked_reader():
    def read(table):
        child = multiprocessing.get_context("fork").Process(target=lambda: table[0].sum())
        child.start()
        return lambda step: child.join()

    table_and("cpu", read)


def other_thread():
    pool = ThreadPoolExecutor(1)
    table_and("cpu", lambda table: lambda step: pool.submit(table[step].sum).result())


def sparse_values():
    def read(table):
        indexes = torch.arange(ROWS)[None]
        sparse = torch.sparse_coo_tensor(indexes, table, table.shape, check_invariants=False)
        return lambda step: step == 11 and sparse.sum()

    table_and("cpu", read)


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, arguments=(), options=None):
        return op(*tree_map_only(cls, lambda wrapper: wrapper.inner, arguments), **options or {})


def subclass():
    table_and("cuda", lambda table: partial(lambda wrapper, step: wrapper.sum(), Wrapper(table)))


def cuda_graph():
    def read(table):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            table.sum()
        return lambda step: graph.replay()

    table_and("cuda", read)


def validation():
    table_and("cuda", lambda table: lambda step: step % 25 == 24 and table.sum(), steps=60)


def dataset():
    samples = batch("cuda", 60 * 1024)
    train("cuda", lambda step, model: samples[step * 1024 : (step + 1) * 1024], steps=60)


def dataset_with_the_peak_last():
    samples = batch("cuda", ROWS)
    train("cuda", lambda step, model: samples[: 8 * (step + 1) ** 4].clone(), steps=7)


def best_weights():
    model, optimizer = trainer("cuda", torch.optim.SGD, width=2048, depth=1)
    for step in range(60):
        if step % 20 == 0:
            best = copy.deepcopy(model.state_dict())
        model(batch("cuda", 8, 2048)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    model.load_state_dict(best)


def gradient_penalty():
    critic, optimizer = trainer("cuda")
    for _ in range(4):
        inputs = batch("cuda", 16_384).requires_grad_()
        (slope,) = torch.autograd.grad(critic(inputs).square().sum(), inputs, create_graph=True)
        update(optimizer, slope.square().mean())


def two_losses():
    body, head = mlp("cuda", 8), mlp("cuda", 2048)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()])
    for _ in range(4):
        shared = body(batch("cuda", 2048, 8))
        head(shared.repeat(1, 256)).square().mean().backward(retain_graph=True)
        shared.sum().backward()
        optimizer.step()


@torch.no_grad()
def one_pass():
    mlp("cuda", 2048, depth=8)(batch("cuda", 64, 2048))


def skipped_backward():
    """The longest batch is dropped after its forward pass."""
    model, optimizer = trainer("cuda")
    for step in range(6):
        loss = model(batch("cuda", ROWS if step == 2 else 512)).square().mean()
        if step != 2:
            update(optimizer, loss)


def built_at_the_end():
    model, optimizer = trainer("cuda", torch.optim.SGD, width=2048)
    update(optimizer, model(batch("cuda", 8, 2048)).square().mean())
    optimizer.zero_grad()
    return {"layers": len([mlp("cuda", 2048, depth=8), model])}


def compiled():
    total = torch.compile(lambda table: table.sum(0))
    table_and("cpu", lambda table: lambda step: total(table))


def extension():
    from torch.utils.cpp_extension import load_inline

    def read(table):
        source = "float first(at::Tensor table) { return table.data_ptr<float>()[0]; }"
        first = load_inline("reader", source, functions="first", build_directory=".").first
        return lambda step: first(table)

    table_and("cpu", read)


def never_read():
    """The control: nothing needs this table."""
    table_and("cpu", lambda table: lambda step: None)


for name in sys.argv[1:]:
    run_scenario(name, globals()[name])
