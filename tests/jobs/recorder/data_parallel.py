"""DataParallel over a model made only of torch's own modules, so that replica threads run no line of ours."""

import torch
import truth
from torch import nn

model = nn.DataParallel(nn.Sequential(nn.Linear(100, 3001), nn.ReLU(), nn.Linear(3001, 50)).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for _ in range(5):
    optimizer.zero_grad()
    loss = model(torch.randn(333, 100)).square().mean()  # forward
    loss.backward()
    optimizer.step()
truth.tell(allocator=truth.allocator())
