"""Jobs whose host memory grows outside tensors, and jobs that keep their loader's tensors."""

import ctypes
import resource
import time

import numpy as np
import psutil
import torch
from scenarios import MIB, mlp, run_scenario, trainer, update
from torch import nn
from torch.utils.data import DataLoader, Dataset

import torch_memtrace

LIBC = ctypes.CDLL(None)


def training(each_step, steps=30):
    """Its steps are slow enough to be sampled."""
    model, optimizer = trainer("cpu", width=8)
    for step in range(steps):
        update(optimizer, model(torch.zeros(4, 8)).sum())
        if step == 0:
            before = psutil.Process().memory_info().rss
        each_step()
        time.sleep(0.2)
    return {"growth": psutil.Process().memory_info().rss - before}


def kept_arrays(fixed):
    LIBC.malloc_trim(0)
    kept = []
    return training(lambda: kept.append(np.ones(6 * MIB, np.uint8)[:1].copy() if fixed else np.ones(6 * MIB, np.uint8)))


def freed_arrays(fixed):
    """Each step needs more arrays than the last, and leaves one behind at the top of the heap."""
    LIBC.malloc_trim(0)
    kept = []

    def each_step():
        arrays = [np.ones(64_000, np.uint8) for _ in range(150 * (len(kept) + 1))]
        kept.append(arrays[-1])
        arrays.clear()
        if fixed:
            LIBC.malloc_trim(0)

    return training(each_step)


class Names(Dataset):
    def __init__(self, flat):
        names = (f"{number:0150}" for number in range(800_000))
        self.names = np.fromiter(names, "S150") if flat else list(names)

    def __len__(self):
        return 16_000

    def __getitem__(self, index):
        time.sleep(0.0003)
        return sum(map(len, self.names[index * 50 : index * 50 + 50 : 5]))


def workers(flat):
    LIBC.malloc_trim(0)
    loader = DataLoader(Names(flat), 200, num_workers=2, multiprocessing_context="fork")
    for step, _ in enumerate(loader):  # workers
        if step == len(loader) - 5:
            private = sum(child.memory_full_info().uss for child in psutil.Process().children())
    return {"private": private}


class Volumes(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        volume = np.ones(100 * MIB, np.uint8)
        time.sleep(2)
        return volume[0]


def large_samples():
    LIBC.malloc_trim(0)  # or the workers would copy the freed heap of earlier scenarios by reusing it
    list(DataLoader(Volumes(), num_workers=2, multiprocessing_context="fork"))


class Tiles(Dataset):
    def __len__(self):
        return 150

    def __getitem__(self, index):
        return torch.ones(3, 256, 256), index


@torch.no_grad()
def kept_batches(fixed):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    model, positions, scores = nn.AdaptiveAvgPool2d(1), [], []
    before = psutil.Process().num_fds()
    for tiles, where in DataLoader(Tiles(), num_workers=1, multiprocessing_context="fork"):  # kept_batches
        scores.append(model(tiles))
        positions.append(where.clone() if fixed else where)
    torch.cat(positions)
    torch_memtrace.stop()  # while the limit holds
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    return {"files": psutil.Process().num_fds() - before}


def briefly(each_iteration, iterations):
    """With no optimizer, and too quick to be sampled."""
    before = psutil.Process().memory_info().rss
    with torch.no_grad():
        for iteration in range(iterations):
            each_iteration(iteration)
    return {"growth": psutil.Process().memory_info().rss - before}


def kept_bytes(fixed):
    model, kept = mlp("cpu", width=8), []

    def answer(request):
        kept[0 if fixed else request :] = [b"x" * 6 * MIB]
        model(torch.zeros(4, 8))  # kept_bytes

    return briefly(answer, 20)


def changing_shapes(fixed):
    layer = nn.Conv2d(32, 32, 3)
    return briefly(lambda width: layer(torch.ones(2, 32, 8, 420 if fixed else 20 + width)), 400)  # changing_shapes


def longer_batches(pause_s):
    """malloc keeps the tensors that were too small for the next batch."""
    model = mlp("cpu", width=16)

    def predict(iteration):
        model(torch.ones(15_000 * (iteration + 1), 16))
        time.sleep(pause_s)

    return briefly(predict, 20)


# On a heap that an earlier scenario has trimmed, freed memory that comes back would look like any other growth.
for function in (freed_arrays, kept_arrays, workers):
    run_scenario(function.__name__, function, False)
    run_scenario(f"{function.__name__}_fixed", function, True)
run_scenario("large_samples", large_samples)
for function in (kept_batches, kept_bytes, changing_shapes):
    for name, fixed in ((function.__name__, False), (f"{function.__name__}_fixed", True)):
        LIBC.malloc_trim(0)  # before the recording, or growth would stay below the level at which it began
        run_scenario(name, function, fixed)
for name, pause_s in (("longer_batches", 0), ("longer_batches_sampled", 0.1)):
    LIBC.malloc_trim(0)
    run_scenario(name, longer_batches, pause_s)
run_scenario("refused", lambda: [torch.ones(MIB), torch.empty(1 << 50, dtype=torch.uint8)])  # refused
