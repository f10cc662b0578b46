"""Jobs that hold tensors which they no longer need: in cycles, in checkpoints and in unused graphs."""

import gc

import torch
from scenarios import batch, mlp, run_with_fixes, trainer, update


class Record:
    def __init__(self, tensor, cyclic):
        self.tensor, self.owner = tensor, self if cyclic else None


def cycles(device, fixed):
    model, optimizer = trainer(device)
    thresholds = gc.get_threshold()
    gc.set_threshold(10**6, 10**3, 10**3)
    for step in range(50):
        update(optimizer, model(batch(device, 16)).square().mean())
        Record(torch.ones(512, 512, device=device), cyclic=not fixed)  # cycles
        if step % 20 == 19:
            gc.collect(1)
    gc.set_threshold(*thresholds)


@torch.no_grad()
def cycles_in_serving(device, fixed):
    model = mlp(device)
    gc.disable()
    for request in range(45):
        Record(model(batch(device, 512)), cyclic=not fixed)  # cycles_in_serving
        if request % 20 == 19:
            gc.collect(1)
    gc.enable()


def resume(device, fixed):
    model, optimizer = trainer(device, width=512)
    update(optimizer, model(batch(device, 16, 512)).square().mean())
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "checkpoint.pt")
    model, optimizer = trainer(device, width=512)
    checkpoint = torch.load("checkpoint.pt", map_location=device)  # resume
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    if fixed:
        del checkpoint
    for _ in range(5):
        update(optimizer, model(batch(device, 16, 512)).square().mean())
    return {"weight_bytes": sum(weight.nbytes for weight in model.parameters())}


def validation(device, fixed):
    model, optimizer = trainer(device)
    for _ in range(5):
        update(optimizer, model(batch(device)).square().mean())
    model.eval()
    losses = []
    with torch.set_grad_enabled(not fixed):
        for _ in range(20):
            output = model(batch(device))  # validation
            losses.append(output.square().mean())


def validation_on_the_training_line(device, fixed):
    model, optimizer = trainer(device)
    for _ in range(3):
        for training in (True, False):
            total = 0
            for _ in range(8 if training else 32):
                with torch.set_grad_enabled(training or not fixed):
                    loss = model(batch(device)).square().mean()  # validation_on_the_training_line
                if training:
                    update(optimizer, loss)
                else:
                    total = total + loss


def inference(device, fixed):
    model = mlp(device)
    with torch.set_grad_enabled(not fixed):
        for _ in range(12):
            model(batch(device, 1024)).sum().item()  # inference


run_with_fixes(cycles, cycles_in_serving, resume, validation, validation_on_the_training_line, inference)
