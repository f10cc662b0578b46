"""Goes on allocating through one kind of trouble after another, each in a recording of its own."""

import os
import resource
import shutil
import sys
import time
from pathlib import Path

import torch
import truth

import torch_memtrace


def begin(name):
    os.environ["TORCH_MEMTRACE_DIR"] = name
    torch_memtrace.start()
    return name


def own_directory(name):
    while not (found := list(Path(name).glob("*/*/events-*"))):
        time.sleep(0.01)
    return found[0].parent


def writer():
    (process,) = truth.writers(os.getpid())
    return process


def train(seconds):
    """The longest that one iteration took."""
    longest, end = 0.0, time.monotonic() + seconds
    while (started := time.monotonic()) < end:
        for _ in range(100):
            torch.ones(8) + 1
        torch_memtrace.step()
        longest = max(longest, time.monotonic() - started)
    return longest


def full_disk():
    begin("full")
    kept = torch.empty(8001, dtype=torch.uint8)
    own_directory("full")
    limits, writing = resource.getrlimit(resource.RLIMIT_FSIZE), writer()
    train(0.5)
    writing.rlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
    train(0.5)
    during = torch.empty(8002, dtype=torch.uint8)  # while full
    train(0.5)
    writing.rlimit(resource.RLIMIT_FSIZE, limits)
    train(2.6)
    return kept, during, torch.empty(8003, dtype=torch.uint8)


def unwritable():
    Path("a-file").touch()
    begin("a-file/below")
    train(0.3)


def vanished():
    own_directory(begin("vanished"))
    shutil.rmtree("vanished", ignore_errors=True)
    train(1.5)


def overload():
    own_directory(begin("overload"))
    doomed = [torch.empty(9001, dtype=torch.uint8) for _ in range(50)]
    writing = writer()
    writing.suspend()
    for _ in range(150_000):
        torch.UntypedStorage(8)
    torch.UntypedStorage(50_000_000)  # the peak, in the gap
    survivor = torch.UntypedStorage(9002)  # born in the gap
    doomed.clear()
    writing.resume()
    return survivor


def lost_writer():
    own_directory(begin("lost"))
    writer().kill()
    for _ in range(100_000):  # more than the channel holds
        torch.UntypedStorage(8)
    truth.tell(longest=train(0.3))


def failed_writer():
    own_directory(begin("failed"))
    torch_memtrace.state.recorder.outbox.put("groups", "a row that does not fit its table")
    truth.tell(longest=train(0.5))


def stalled():
    os.mkfifo(own_directory(begin("stalled")) / "windows-000000.arrows")  # opening it blocks for ever
    truth.tell(longest=train(2))


for trouble in map(globals().get, sys.argv[1:]):
    result = trouble()
    torch_memtrace.stop()
    del result
print("trained")
