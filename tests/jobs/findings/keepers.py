"""Leaks through less usual keepers."""

import atexit
import collections
import contextvars
import dataclasses
import heapq
import logging
import logging.handlers
import queue
import threading
import weakref

import torch
from scenarios import batch, run_with_fixes, trainer, update


def steps(device):
    model, optimizer = trainer(device)
    for step in range(40):
        output = model(batch(device))
        update(optimizer, output.square().mean())
        yield step, model, output.detach()


def log_records(device, fixed):
    logger = logging.getLogger(f"train{fixed}")
    logger.addHandler(handler := logging.handlers.MemoryHandler(10_000))
    for _, _, output in steps(device):
        logger.warning("output %s", output.shape if fixed else output)
    handler.buffer.clear()


def unread_queue(device, fixed):
    results = queue.Queue()
    for _, _, output in steps(device):
        results.put(output)
        if fixed:
            results.get()


def default_argument(device, fixed):
    def track(value, seen=[]):  # noqa: B006
        seen[-1 if fixed else len(seen) :] = [value]

    for _, _, output in steps(device):
        track(output)


def hooks_never_removed(device, fixed):
    for _, model, output in steps(device):
        handle = model.register_forward_hook(lambda *_, reference=output: None)
        if fixed:
            handle.remove()


def finalizers(device, fixed):
    for _, model, output in steps(device):
        weakref.finalize(model, len, () if fixed else output)


def exit_handlers(device, fixed):
    def save(output):
        pass

    for _, _, output in steps(device):
        atexit.register(save, None if fixed else output)
    atexit.unregister(save)


@dataclasses.dataclass(order=True, slots=True)
class Candidate:
    score: int
    output: torch.Tensor = dataclasses.field(compare=False)


def heap_of_best(device, fixed):
    best = []
    for step, _, output in steps(device):
        (heapq.heappushpop if fixed and len(best) > 2 else heapq.heappush)(best, Candidate(step, output))


def thread_local(device, fixed):
    local = threading.local()
    local.metrics = collections.defaultdict(list)
    for _, _, output in steps(device):
        local.metrics["first"].append(output[0, 0].item() if fixed else output[0, 0])


State = collections.namedtuple("State", "output previous")
current = contextvars.ContextVar("current")


def chained_states(device, fixed):
    state = None
    for _, _, output in steps(device):
        state = State(output, None if fixed else state)


def context_variable(device, fixed):
    current.set(())
    for _, _, output in steps(device):
        current.set((*current.get()[-1 if fixed else 0 :], output))
    current.set(())


def window(device, fixed):
    recent = collections.deque(maxlen=100 if fixed else 10**9)
    for _, _, output in steps(device):
        recent.append(output)


def stored_errors(device, fixed):
    def check(doubled):
        raise ValueError("not finite")

    errors = []
    for _, _, output in steps(device):
        try:
            check(2 * output)
        except ValueError as error:
            errors.append(str(error) if fixed else error)


run_with_fixes(
    log_records, unread_queue, default_argument, hooks_never_removed, finalizers, exit_handlers, heap_of_best,
    thread_local, chained_states, context_variable, window, stored_errors,
)  # fmt: skip
