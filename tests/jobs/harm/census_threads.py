"""Threads change tensors inside ops and backward passes, without the GIL, while censuses are taken."""

import faulthandler
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

import torch_memtrace

box, stop = {}, threading.Event()


def in_place(index):
    while not stop.is_set():
        tensor = box[index] = torch.ones(999, requires_grad=True) * 2
        tensor.mul_(3)
        tensor[3:].add_(1)
        tensor.detach_()


def training(index):
    model = box[index] = nn.Sequential(*[nn.Linear(32, 32) for _ in range(3)])
    while not stop.is_set():
        model.zero_grad()
        loss = box[index, "loss"] = model(torch.randn(256, 32)).square().mean()
        loss.backward()


faulthandler.enable()
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(4) as pool:
    running = [pool.submit(work, index) for index, work in enumerate([in_place, in_place, training, training])]
    for _ in range(int(sys.argv[1])):
        torch_memtrace.census()
        time.sleep(0.002)
    stop.set()
    for each in running:
        each.result()
print("done")
