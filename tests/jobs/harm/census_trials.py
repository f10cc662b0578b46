"""Four threads each train a model, as Optuna's n_jobs=4 does, in each of N children. The censuses are automatic."""

import faulthandler
import glob
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import torch._dynamo  # the optimizer would import it in every child
from torch import nn


def trial(seed):
    model = nn.Sequential(*[nn.Linear(32, 32) for _ in range(3)])
    optimizer, outputs = torch.optim.SGD(model.parameters(), 0.01), []
    for _ in range(100):
        model.zero_grad()
        output = model(torch.randn(256, 32))
        output.square().mean().backward()
        optimizer.step()
        outputs.append(output.detach())
    return torch.cat(outputs).mean().item()


def job():
    """On a busy machine a scan can be postponed while it waits for the threads, so they train until one is written."""
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            list(pool.map(trial, range(4)))
            if glob.glob(f"memtrace-runs/*/*-{os.getpid()}-*/censuses-*"):
                return


faulthandler.enable()
for _ in range(int(sys.argv[1])):
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join()
    print(child.exitcode, flush=True)
