"""Prints all that a recorder could disturb on the CPU, then exits with a status of its own."""

import gc
import hashlib
import signal
import sys
import warnings
import weakref

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def digest(model):
    return hashlib.sha256(
        b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
    ).hexdigest()


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.Dropout(), nn.GELU(), nn.Linear(32, 4))


def mixed_precision():
    model, scaler = new_model(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(6):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            output = checkpoint(model, torch.randn(8, 16, requires_grad=True), use_reentrant=step % 2 == 0)
        scaler.scale(output.float().sum() * (float("inf") if step in (2, 3) else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
    print("amp", digest(model), scaler.get_scale())


def compiled():
    from torch._dynamo.utils import counters, guard_failures

    import torch_memtrace

    model = new_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    fast = torch.compile(model, fullgraph=True, backend=sys.argv[1])
    update = torch.compile(optimizer.step, backend="eager")

    @torch.compile(fullgraph=True, backend="eager")
    def marked(x):
        with torch_memtrace.region("compiled"):
            return x.sin()

    for _ in range(3):
        optimizer.zero_grad()
        fast(marked(torch.randn(8, 16))).sum().backward()
        update()
    recompiles = sorted((code.co_name, len(failures)) for code, failures in guard_failures.items())
    print("compiled", digest(model), dict(counters["stats"]), dict(counters["graph_break"]), recompiles)


def nothing_is_retained():
    gc.disable()
    model = new_model()
    output = model(torch.randn(2, 16))
    output.sum().backward()
    references = [weakref.ref(thing) for thing in (model, model[0], model[0].weight, output)]
    del output
    model.zero_grad()
    torch.utils.swap_tensors(model[3].bias, nn.Parameter(torch.zeros(4)))  # refuses a tensor that others hold
    del model
    print("alive", [reference() is not None for reference in references])
    gc.enable()


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    mixed_precision()
    compiled()
    nothing_is_retained()
print("warnings", sorted({str(warning.message) for warning in caught}))
print("signals", [signal.getsignal(number) == signal.SIG_DFL for number in (signal.SIGTERM, signal.SIGSEGV)])
print("blocked", signal.pthread_sigmask(signal.SIG_BLOCK, []), "random", torch.rand(1).item())
sys.exit(7)
