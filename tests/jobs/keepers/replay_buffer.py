"""Train a value network off-policy from a bounded replay buffer of states scored by a reward model."""

import random
import sys
from collections import deque

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
STATE, HIDDEN, BATCH, CAPACITY = 32, 2048, 1024, 40


class ReplayBuffer:
    def __init__(self, capacity):
        self.entries = deque(maxlen=capacity)

    def push(self, states, rewards):
        if FIXED:
            rewards = rewards.detach()
        self.entries.append((states, rewards))  # <- fix here

    def sample(self):
        return random.choice(self.entries)


def network():
    layers = [nn.Linear(STATE, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, 1)]
    return nn.Sequential(*layers).cuda()


random.seed(0)
reward_model, value_model = network().eval(), network()
optimizer = torch.optim.Adam(value_model.parameters(), lr=1e-4)
replay = ReplayBuffer(CAPACITY)

for _ in range(100):
    fresh = torch.randn(BATCH, STATE, device="cuda")
    replay.push(fresh, reward_model(fresh))  # <- allocated here
    states, rewards = replay.sample()
    loss = nn.functional.mse_loss(value_model(states), rewards.detach())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"{len(replay.entries)} of {CAPACITY} entries")
print(f"allocated {torch.cuda.memory_allocated() >> 20} MiB, peak {torch.cuda.max_memory_allocated() >> 20} MiB")
