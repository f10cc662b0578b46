"""Runs forward passes until a SIGALRM handler raises TimeoutError, or KeyboardInterrupt with `interrupt`."""

import signal
import sys
import time

import torch
from torch import nn

ERROR = KeyboardInterrupt if sys.argv[1:] == ["interrupt"] else TimeoutError


def on_alarm(number, frame):
    raise ERROR("out of time")


# The recorder names every module at the first forward pass, so many modules make that hook outlast the timer.
model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(10_000))).requires_grad_(False)
batch = torch.ones(1, 2)
signal.signal(signal.SIGALRM, on_alarm)

give_up = time.monotonic() + 3
try:
    signal.setitimer(signal.ITIMER_REAL, 0.03)
    while time.monotonic() < give_up:
        model(batch)
except ERROR:
    print("stopped by the alarm")
else:
    print("the alarm's exception never arrived")
    sys.exit(1)
