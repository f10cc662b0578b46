"""Trains while exceptions are thrown into it at random moments, in each way there is, and says if all arrive."""

import ctypes
import functools
import gc
import random
import signal
import threading
import time

import torch
from torch import nn

ROUNDS = 60
choose = random.Random(0)
gc.disable()  # Python itself drops an exception that is raised in a finalizer


def plain(number, frame):
    raise TimeoutError("out of time")


def one_shot(*arguments):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    raise RuntimeError("out of time")


def without_arguments(message, number, frame):
    del number, frame
    raise ValueError(message)


def work():
    """New models and new optimizer state, which keep the recorder's hooks busy for much of the time."""
    give_up = time.monotonic() + 5
    while time.monotonic() < give_up:
        model = nn.Sequential(layer)
        layer.unused = spare
        model(torch.ones(2))
        optimizer.state = {} if optimizer.state else {"steps": 1}
        optimizer.step()


def arrives(arm):
    try:
        arm(choose.uniform(0.001, 0.004))
        work()
    except (TimeoutError, RuntimeError, ValueError, LookupError):
        return True
    return False


def alarm(handler, seconds):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def from_thread(seconds):
    def send():
        started.acquire()
        time.sleep(seconds)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(LookupError))

    target, started = ctypes.c_ulong(threading.get_ident()), threading.Lock()
    started.acquire()
    senders.append(threading.Thread(target=send))
    senders[-1].start()
    started.release()


layer, spare, senders = nn.Linear(2, 2), nn.ModuleList(nn.Identity() for _ in range(100)), []
optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1)) for _ in range(100)], lr=0.1)
optimizer.step()
handlers = (plain, one_shot, functools.partial(without_arguments, "out of time"))
for arm in (*(functools.partial(alarm, handler) for handler in handlers), from_thread):
    print(all(arrives(arm) for _ in range(ROUNDS)))
