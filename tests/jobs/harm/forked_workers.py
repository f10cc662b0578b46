"""Trains in two multiprocessing fork workers on the CPU, each of which leaks 2 MiB a step."""

import multiprocessing

import torch


def train():
    model = torch.nn.Linear(512, 512)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    kept = []
    for _ in range(40):
        optimizer.zero_grad()
        output = model(torch.randn(1024, 512))
        output.square().mean().backward()
        optimizer.step()
        kept.append(output.detach())  # a real leak, of 2 MiB a step


if __name__ == "__main__":
    settings = torch.ones(4)
    workers = [multiprocessing.get_context("fork").Process(target=train) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print("exit codes:", [worker.exitcode for worker in workers])
