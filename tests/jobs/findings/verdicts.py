"""Jobs whose growth is too brief to judge, is harmless, or is a leak that an earlier peak hides."""

import collections
import copy
import random

import torch
from scenarios import batch, mlp, run_scenario, trainer, update
from torch import nn


def train(rows, steps, kept=None):
    model = nn.Linear(1024, 1024).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        result = model(torch.empty(rows, 1024, device="cuda"))
        update(optimizer, result.sum())
        if kept is not None:
            kept.append(result.detach())
        del result
    return model


def short():
    train(65_536, 3, kept=[])


def steady():
    train(65_536, 20)


def evaluation(fixed):
    model, outputs = train(524_288, 20), []
    with torch.no_grad():
        for _ in range(36):
            output = model(torch.empty(65_536, 1024, device="cuda"))  # evaluation
            outputs.append(output.shape if fixed else output)


def evaluation_midway():
    evaluation(False)
    train(524_288, 5)


def replay_buffer(limit):
    network = nn.Sequential(nn.Linear(28_224, 512), nn.ReLU(), nn.Linear(512, 4)).cuda()
    target, optimizer = copy.deepcopy(network), torch.optim.Adam(network.parameters())
    replay = collections.deque(maxlen=limit)
    for step in range(120):
        replay.append((torch.randn(28_224, device="cuda"), torch.randn(28_224, device="cuda")))
        if step >= 16:
            states, following = map(torch.stack, zip(*random.sample(replay, 16), strict=True))
            with torch.no_grad():
                wanted = target(following).amax(1)
            update(optimizer, nn.functional.mse_loss(network(states)[:, 0], wanted))


def folds():
    best = []
    for _ in range(5):
        model, optimizer = trainer("cuda", width=1024)
        for _ in range(8):
            update(optimizer, model(batch("cuda", 512, 1024)).square().mean())
        best.append({name: value.cpu() for name, value in model.state_dict().items()})


def loss_history():
    (model, optimizer), losses = trainer("cuda"), []
    for step in range(120):
        loss = model(batch("cuda", 2048)).square().mean() / 8
        loss.backward()
        losses.append(loss.detach())
        if step % 8 == 7:
            optimizer.step()
            optimizer.zero_grad()


def lbfgs():
    model, inputs, wanted = mlp("cpu", depth=2), batch("cpu"), batch("cpu")
    optimizer = torch.optim.LBFGS(model.parameters(), lr=0.05, max_iter=2, tolerance_change=0, tolerance_grad=0)

    def closure():
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), wanted)
        loss.backward()
        return loss

    for _ in range(25):
        optimizer.step(closure)


for function in (short, steady, evaluation_midway, folds, loss_history, lbfgs):
    run_scenario(function.__name__, function)
run_scenario("evaluation", evaluation, False)
run_scenario("evaluation_fixed", evaluation, True)
run_scenario("replay_buffer", replay_buffer, 10_000)
run_scenario("replay_buffer_too_large", replay_buffer, 1_000_000)
