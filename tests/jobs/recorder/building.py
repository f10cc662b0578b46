"""The least job, and a hard place for a build: with SIGCHLD ignored, every exit status reads as 0."""

import signal
import sys

threads_started = []
sys.addaudithook(lambda event, _: event.startswith("_thread.start") and threads_started.append(event))
signal.signal(signal.SIGCHLD, signal.SIG_IGN)

import torch
import truth

tensor = torch.ones(1234, device="cuda" if torch.cuda.is_available() else "cpu")
with open("/proc/self/maps") as maps:
    truth.tell(threads_started=threads_started, has_probe="/probe-" in maps.read())
