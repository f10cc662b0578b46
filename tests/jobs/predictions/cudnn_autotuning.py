"""A ResNet under cudnn.benchmark. The argument is the batch size."""

import sys

import torch
import torchvision

torch.backends.cudnn.benchmark = True
with torch.device("cuda"):
    m = torchvision.models.resnet18()
o = torch.optim.SGD(m.parameters(), lr=0.1, momentum=0.9)
B = int(sys.argv[1])
for _ in range(3):
    m(torch.randn(B, 3, 224, 224, device="cuda")).sum().backward()
    o.step()
    o.zero_grad()
