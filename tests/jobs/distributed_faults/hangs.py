"""Mismatched collectives. Most scenarios have a `fixed` twin, and run on NCCL unless they are given `gloo`."""

import datetime
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
from forked import join, run_scenarios, scenario, tell
from torch import nn
from torch.nn.parallel import DistributedDataParallel

SHORT = datetime.timedelta(seconds=2)
LARGE = 2 << 20  # elements: more than NCCL buffers
os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "100"  # or the watchdog waits a minute before it aborts


def begin(rank, gloo=False, groups=0):
    """The device, and further groups of all the ranks. Each is connected before its timeout is shortened."""
    device = join(rank, "gloo" if gloo else "nccl")
    tell(rank, backend=type(dist.group.WORLD._get_backend(device)).__name__)
    made = [dist.new_group() for _ in range(groups)]
    for group in [*made, dist.group.WORLD]:
        for size in (1,) if gloo else (1, LARGE):
            dist.all_reduce(torch.zeros(size, device=device), group=group)
    dist.barrier()
    return device, *made


def hurry(fixed, *groups):
    for group in () if fixed else (dist.group.WORLD, *groups):
        dist.set_timeout(SHORT, group)


def end(device):
    if device.type == "cuda":
        torch.cuda.synchronize()
    dist.destroy_process_group()


@scenario(ranks=3)
def skips(rank, fixed=False):
    """Rank 2 skips the reduction of a metric. Every rank then runs far ahead of its GPU."""
    (device,) = begin(rank)
    hurry(fixed)
    if rank != 2 or fixed:
        dist.all_reduce(torch.zeros(16, device=device))  # the metric
    for _ in range(50):
        dist.broadcast(torch.zeros(256, device=device), src=0)
    end(device)


@scenario(ranks=3)
def sizes(rank, fixed=False):
    (device,) = begin(rank)
    hurry(fixed)
    dist.all_reduce(torch.zeros(4096 if rank == 2 and not fixed else 1024, device=device))  # the sizes
    end(device)


@scenario(ranks=2)
def order(rank, fixed=False, gloo=False):
    device, first, second = begin(rank, gloo, groups=2)
    hurry(fixed or gloo, first, second)
    gradients, statistics = torch.ones(1 << 18, device=device), torch.ones(16, device=device)
    for step in range(6):
        calls = [(gradients, first), (statistics, second)]
        if step == 3 and rank == 1 and not fixed:
            calls.reverse()
        for work in [dist.all_reduce(tensor, group=group, async_op=True) for tensor, group in calls]:
            work.wait()
    end(device)


@scenario(ranks=3)
def swaps(rank, gloo=False):
    """Rank 2 alone reverses two blocking calls. The job outlasts the timeout by seconds, as it does by default."""
    os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "500"
    device, first, second = begin(rank, gloo, groups=2)
    calls = [(torch.ones(1 << 18, device=device), first), (torch.ones(48, device=device), second)]
    for step in range(4):
        if step == 3:
            hurry(False, first, second)
        for tensor, group in reversed(calls) if (step, rank) == (3, 2) else calls:
            dist.all_reduce(tensor, group=group)  # in turn
        if not gloo:
            torch.cuda.synchronize()


@scenario(ranks=4)
def deviates(rank, stalls=False):
    """In one step rank 2 makes a call of its own, or with `stalls` waits until it is ended."""
    _, group = begin(rank, gloo=True, groups=1)
    values = torch.ones(1024)
    for step in range(4):
        if step == 3:
            hurry(False, group)
        if (step, rank) == (3, 2):
            time.sleep(60 * stalls)
            dist.broadcast(values, src=0, group=group)  # its own
        dist.all_reduce(values, group=group)


@scenario(ranks=3)
def unreceived(rank):
    """The middle stage of a pipeline stops before the first has sent its last batch."""
    begin(rank, gloo=True)
    activations = torch.ones(1 << 16)
    for step in range(4 if rank == 0 else 3):
        if rank > 0:
            dist.recv(activations, src=rank - 1)
        if rank < 2:
            dist.isend(activations, dst=rank + 1).wait(*[SHORT] * (step == 3))
    time.sleep(60)


@scenario(ranks=2)
def pipeline(rank, fixed=False, gloo=False):
    """The first stage skips its last batch."""
    (device,) = begin(rank, gloo)
    activations = torch.ones(256, device=device)
    for step in range(4):
        if step == 1:
            hurry(fixed)
        if rank == 1:
            dist.irecv(activations, src=0).wait(*[SHORT] * (gloo and step == 3))  # gloo's keep their first timeout
        elif step < 3 or fixed:
            dist.isend(activations, dst=1).wait()
    if rank == 0 and not fixed:
        time.sleep(60)
    end(device)


@scenario(ranks=3)
def ring(rank, fixed=False):
    """Every rank sends before it receives, which works only while the tensors fit NCCL's buffers."""
    (device,) = begin(rank)
    after, before = (rank + 1) % 3, (rank - 1) % 3

    def batched(out):
        operations = [dist.P2POp(dist.isend, out, after), dist.P2POp(dist.irecv, torch.empty_like(out), before)]
        for work in dist.batch_isend_irecv(operations):
            work.wait()

    small, large = torch.ones(4, device=device), torch.ones(LARGE, device=device)
    for source in range(3):
        if rank == source:
            dist.send(small, after)
        elif before == source:
            dist.recv(small, before)
    hurry(fixed)
    if fixed:
        batched(large)
    else:
        dist.send(large, after)
        dist.recv(large, before)
    end(device)


@scenario(ranks=3)
def types(rank, fixed=False):
    """The job survives, with rank 2's integers taken for floats."""
    (device,) = begin(rank)
    for step in range(5):
        dtype = torch.int32 if (rank, step) == (2, 1) and not fixed else torch.float32
        dist.all_reduce(torch.zeros(64, dtype=dtype, device=device))  # the count
    end(device)


@scenario(ranks=2)
def gathers(rank, fixed=False):
    """Rank 1's last batch is smaller, and so is what it gathers."""
    (device,) = begin(rank)
    hurry(fixed)
    mine = torch.zeros(8 if rank == 0 or fixed else 6, device=device)
    dist.all_gather([torch.empty_like(mine) for _ in range(2)], mine)
    end(device)


@scenario(ranks=2)
def slow(rank, fixed=False):
    """Rank 0 takes longer than the timeout to save, and then carries on."""
    (device,) = begin(rank)
    hurry(fixed)
    if rank == 0 and not fixed:
        # The launcher's signal shows that the other rank has timed out, however late its watchdog polled.
        timed_out = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: timed_out.set())
        timed_out.wait(60)
    dist.all_reduce(torch.zeros(16, device=device))  # after the save
    torch.cuda.synchronize()
    if not fixed:
        if rank == 0:
            os.kill(os.getpid(), signal.SIGKILL)  # as the launcher would, after half a minute
        time.sleep(60)
    end(device)


@scenario(ranks=2)
def splits(rank, fixed=False):
    """In a mixture of experts, rank 1 expects twice as much as it is sent."""
    (device,) = begin(rank)
    for expected in (1024, 1024 if fixed else 1024 << rank):
        sent, received = torch.ones(2048, device=device), torch.empty(2 * expected, device=device)
        dist.all_to_all_single(received, sent, [expected] * 2, [1024] * 2)  # the experts
        torch.cuda.synchronize()
        hurry(fixed)
    end(device)


@scenario(ranks=2)
def waits(rank):
    """Rank 0 is away until the test has had its look."""
    (device,) = begin(rank)
    dist.set_timeout(datetime.timedelta(hours=1))
    while rank == 0 and not os.path.exists("looked"):
        time.sleep(0.1)
    dist.all_reduce(torch.zeros(16, device=device))  # while it is away
    tell(rank, enqueued=True)
    end(device)


def classifier():
    model = DistributedDataParallel(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)))
    return model, torch.optim.SGD(model.parameters(), lr=0.1)


def learn(model, optimizer):
    model(torch.randn(4, 8)).sum().backward()  # learns
    optimizer.step()


@torch.no_grad()
def validate(network):
    network.eval()
    network(torch.randn(4, 8))  # validates
    network.train()


@scenario(ranks=2)
def validates(rank, fixed=False):
    (device,) = begin(rank, gloo=True)
    model, optimizer = classifier()
    for _ in range(3):
        learn(model, optimizer)
    hurry(fixed)
    if rank == 0:
        validate(model.module if fixed else model)
    dist.barrier()
    end(device)


@scenario(ranks=2)
def runs_out(rank, fixed=False):
    """As `validates`, one rank is in DDP's forward and the other in a barrier."""
    (device,) = begin(rank, gloo=True)
    model, optimizer = classifier()
    with model.join(enable=fixed):
        for step in range(3 + rank):
            learn(model, optimizer)
            if step == 1:
                hurry(fixed)
    if dist.is_initialized():
        dist.barrier()
    end(device)


@scenario(ranks=2)
def logs(rank, fixed=False):
    """With DDP, only rank 0 reduces the loss that it logs."""
    (device,) = begin(rank, gloo=True)
    model, optimizer = classifier()
    for step in range(5):
        learn(model, optimizer)
        if step == 2:
            hurry(fixed)
            if rank == 0 or fixed:
                dist.all_reduce(torch.zeros(1))  # for the log
    end(device)


class Summed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.contiguous()
        dist.all_reduce(gradient)
        return gradient


@scenario(ranks=2)
def routes(rank, fixed=False):
    """Without DDP, a layer communicates only if some of its rows overflow."""
    (device,) = begin(rank, gloo=True)
    weight = torch.ones(8, requires_grad=True)
    for step, overflow in enumerate([1, 0, 1, rank, 0]):
        if step == 2:
            hurry(fixed)
        hidden = Summed.apply(weight)
        if overflow or fixed:
            dist.all_gather([torch.empty(3) for _ in range(2)], torch.zeros(3))  # the overflow
        hidden.sum().backward()
    end(device)


if any(word.startswith(("validates", "runs_out", "logs")) for word in sys.argv[1:]):
    import torch._dynamo

run_scenarios(carry_on=True)
