"""scenes.py NAME: small jobs whose first steps mislead, or that a dry run cannot judge."""

import contextlib
import itertools
import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

MIB = 1 << 20


def make():
    model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256)).cuda()
    return model, torch.optim.Adam(model.parameters())


def train(batches, after=lambda output: None):
    model, optimizer = make()
    for batch in batches:
        output = model(batch.cuda())
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        after(output)


def steady():
    train(itertools.repeat(torch.ones(4096, 256)))


def leak():
    kept = []
    train(itertools.repeat(torch.ones(4096, 256)), lambda output: kept.append(output.detach()))


def lengths_without_a_loader():
    train(torch.ones(100 + number * 37 % 200, 256) for number in itertools.count())


def short_last_batch():
    train(DataLoader(torch.ones(1001, 256), 100))


def data_on_the_gpu():
    train(
        DataLoader(torch.ones(64, 4096, 256, device="cuda"), 1),
        lambda _: print("TRUTH", torch.cuda.max_memory_allocated()),
    )


def keeps_its_logits():
    model = nn.Linear(256, 32_000).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    while True:
        logits = model(torch.ones(40_000, 256, device="cuda"))
        nn.functional.cross_entropy(logits, torch.ones(40_000, dtype=torch.long, device="cuda")).backward()
        optimizer.step()


def evaluates_later():
    train([torch.ones(4096, 256)] * 10)
    torch.empty(1 << 40, device="cuda")


def two_optimizers():
    """The large model trains only after every fifth step of the small one."""
    large = nn.Linear(8192, 8192, bias=False, device="cuda")
    optimizer, steps = torch.optim.Adam(large.parameters()), itertools.count(1)

    def now_and_then(_):
        if next(steps) % 5 == 0:
            large(torch.ones(8, 8192, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    train(itertools.repeat(torch.ones(64, 256)), now_and_then)


def skips_every_batch():
    model, optimizer = make()
    while True:
        with contextlib.suppress(torch.OutOfMemoryError):
            model(torch.empty(1 << 22, 256, device="cuda")).sum().backward()
            optimizer.step()


def halves_its_batch():
    for power in range(23, 0, -1):
        with contextlib.suppress(torch.OutOfMemoryError):
            train(itertools.repeat(torch.empty(1 << power, 256, device="cuda")))


def catches_its_oom():
    with contextlib.suppress(torch.OutOfMemoryError):
        holds(20_000)
    holds(100)


def fft():
    with contextlib.suppress(RuntimeError):
        torch.fft.rfft(torch.ones(1024, device="cuda"))


def lstm():
    nn.LSTM(8, 8).cuda()(torch.ones(4, 2, 8, device="cuda"))


def crashes():
    torch.ones(4, device="cuda")
    raise ValueError("no data in \x1b[31m./train")  # crashes


def hides_its_error():
    with contextlib.suppress(RuntimeError):
        train([torch.ones(3, 3)])


def compiles_its_optimizer():
    model, optimizer = make()
    step = torch.compile(optimizer.step)
    while True:
        model(torch.ones(8, 256, device="cuda")).sum().backward()
        step()


def limits_itself():
    torch.cuda.set_per_process_memory_fraction(0.1)
    holds(4000)


def on_cpu():
    torch.ones(4).sum()


def holds(count, mebibytes=1):
    torch.empty(int(count) * int(mebibytes) * MIB, dtype=torch.uint8, device="cuda")


def _rank(rank):
    torch.cuda.set_device(rank)
    torch.distributed.init_process_group("nccl", "tcp://127.0.0.1:29511", rank=rank, world_size=2)
    model, optimizer = make()
    model = nn.parallel.DistributedDataParallel(model)
    lengths = [8] * 20 + [4096 if rank else 8]
    for batch in DataLoader([torch.ones(length, 256) for length in lengths * 2], batch_size=None):
        model(batch.cuda()).sum().backward()
        optimizer.step()


def spawns():
    torch.multiprocessing.start_processes(_rank, nprocs=2, start_method="fork")
    os.abort()


globals()[sys.argv[1]](*sys.argv[2:])
