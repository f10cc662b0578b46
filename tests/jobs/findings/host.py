"""Jobs whose host memory grows outside tensors. Their steps are slow enough to be sampled."""

import ctypes
import time

import numpy as np
import psutil
import torch
from scenarios import MIB, run_scenario, trainer, update
from torch.utils.data import DataLoader, Dataset

LIBC = ctypes.CDLL(None)


def training(each_step, steps=30):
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


# On a heap that an earlier scenario has trimmed, freed memory that comes back would look like any other growth.
for function in (freed_arrays, kept_arrays, workers):
    run_scenario(function.__name__, function, False)
    run_scenario(f"{function.__name__}_fixed", function, True)
run_scenario("large_samples", large_samples)
run_scenario("refused", lambda: [torch.ones(MIB), torch.empty(1 << 50, dtype=torch.uint8)])  # refused
