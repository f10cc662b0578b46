"""Trains with a leak of 2 MiB a step, then runs a small helper that imports torch, through a shell."""

import shlex
import subprocess
import sys

import torch


def start(role):
    subprocess.run(f"{shlex.join([sys.executable, __file__, role])} && true", shell=True, check=True)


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
    print("trained", flush=True)
    return kept


role = sys.argv[1] if sys.argv[1:] else "job-with-helper"
if role == "job-with-helper":
    kept = train()
    start("helper")
elif role == "launcher":
    start("job")
elif role == "job":
    kept = train()
elif role == "helper":
    print("helper:", int(torch.ones(4).sum()))
