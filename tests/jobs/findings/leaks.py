"""Jobs whose tensors pile up. Each returns the size of what it kept."""

import atexit

import torch
from scenarios import batch, mlp, run_with_fixes, trainer, update
from torch import nn

import torch_memtrace


def sizes(tensors):
    return {"kept_bytes": sum(tensor.nbytes for tensor in tensors), "kept_blocks": len(tensors)}


def kept_outputs(device, fixed):
    model, optimizer = trainer(device)
    outputs = []
    for _ in range(30):
        output = model(batch(device))
        update(optimizer, output.square().mean())
        if not fixed:
            outputs.append(output.detach().clone())  # kept_outputs
    return sizes(outputs)


def running_loss(device, fixed):
    model, optimizer = trainer(device)
    probe, total = mlp(device), 0
    for _ in range(40):
        inputs = batch(device)
        update(optimizer, model(inputs).square().mean())
        auxiliary = probe(inputs).square().mean()  # running_loss
        total += auxiliary.item() if fixed else auxiliary


def logged_loss(device, fixed):
    model, optimizer = trainer(device, torch.optim.SGD, width=8)
    log = []
    for _ in range(300):
        loss = model(batch(device, 4, 8)).square().mean()  # logged_loss
        update(optimizer, loss)
        log.append(loss.item() if fixed else loss)


def one_growing_block(device, fixed):
    model, optimizer = trainer(device)
    history = torch.empty(0, 256, device=device)
    for _ in range(30):
        output = model(batch(device))
        update(optimizer, output.square().mean())
        history = torch.cat([history[-256:] if fixed else history, output.detach()])  # one_growing_block
    return sizes([history])


def regrown_by_hand(device, fixed):
    model, optimizer = trainer(device)
    history = torch.empty(0, 256, device=device)
    for _ in range(30):
        update(optimizer, model(batch(device)).square().mean())
        longer = torch.zeros(256 if fixed else len(history) + 256, 256, device=device)  # regrown_by_hand
        longer[: len(history)] = history
        history = longer


@torch.no_grad()
def serving(device, fixed):
    model, answers = mlp(device), {}
    for request in range(40):
        answers[request % 4 if fixed else request] = model(batch(device)).softmax(-1)  # serving
    return sizes(list(answers.values()))


class Remembering(nn.Module):
    def __init__(self, device, limit):
        super().__init__()
        self.body, self.seen, self.limit = mlp(device), torch.empty(0, 256, device=device), limit

    def forward(self, inputs):
        output = self.body(inputs)
        self.seen = torch.cat([self.seen[-self.limit :], output])  # growing_in_a_module
        return output


@torch.no_grad()
def growing_in_a_module(device, fixed):
    model = Remembering(device, 256 if fixed else 1 << 30)
    for _ in range(40):
        model(batch(device))


def late_start(device, fixed):
    model, optimizer = trainer(device)
    kept = []
    for step in range(60):
        update(optimizer, model(batch(device, 16)).square().mean())
        if step >= 45 and not fixed:
            kept.append(torch.ones(512, 256, device=device))  # late_start


def once_an_epoch(device, fixed):
    model, optimizer = trainer(device)
    snapshots = {}
    for epoch in range(6):
        for _ in range(8):
            update(optimizer, model(batch(device, 16)).square().mean())
        snapshots[epoch] = [weight.detach().clone() for weight in model.parameters()]  # once_an_epoch
        if fixed:
            snapshots.clear()


def uneven_batches(device, fixed):
    model, optimizer = trainer(device)
    history = torch.empty(0, 256, device=device)
    for rows in torch.randint(32, 512, (40,)).tolist():
        output = model(batch(device, rows))
        update(optimizer, output.square().mean())
        history = torch.cat([history[:0] if fixed else history, output.detach()])  # uneven_batches


class ActivationMap:
    def __init__(self, layer):
        self.handles = [
            layer.register_forward_hook(self.keep_output),
            layer.register_full_backward_hook(self.keep_slope),
        ]

    def keep_output(self, module, inputs, output):
        self.features = output.detach().clone()  # hooked_objects

    def keep_slope(self, module, inputs, outputs):
        self.slopes = outputs[0].detach().clone()  # slopes


def hooked_objects(device, fixed):
    """Every hook runs in every later iteration, so the iterations get longer."""
    model = mlp(device, depth=1)
    for _ in range(30):
        handles = ActivationMap(model[-1]).handles
        model(batch(device, 8192)).sum().backward()
        for handle in handles if fixed else ():
            handle.remove()
    torch_memtrace.census()  # the job's variables are gone when its recording stops


def two_lists(device, fixed):
    model, optimizer = trainer(device)
    recent, everything, losses, snapshots = [], [], [], []
    for _ in range(30):
        output = model(batch(device))
        update(optimizer, loss := output.square().mean())
        losses.append(loss.detach())
        if not fixed:
            recent.append(output.detach().clone())  # two_lists
            everything.append(recent[-1])
            snapshots.append(torch.zeros(128, 256, device=device))  # snapshots


def held_from_c(device, fixed):
    def save(output):
        pass

    model, optimizer = trainer(device)
    outputs = []
    for _ in range(30):
        update(optimizer, model(batch(device)).square().mean())
        outputs.append(batch(device))
        atexit.register(save, None if fixed else outputs[-1])
    atexit.unregister(save)


run_with_fixes(
    kept_outputs, running_loss, logged_loss, one_growing_block, regrown_by_hand, serving, growing_in_a_module,
    late_start, once_an_epoch, uneven_batches, hooked_objects, two_lists, held_from_c,
)  # fmt: skip
