"""A job with integer ops whose sizes depend on no value, so it is the same with and without the observer."""

import json
import sys

import torch
from torch import nn

embedding = nn.Embedding(1000, 128, device="cuda")
layer = nn.TransformerEncoderLayer(128, 4, batch_first=True, device="cuda")
optimizer = torch.optim.AdamW([*embedding.parameters(), *layer.parameters()])
for _ in range(int(sys.argv[1])):
    tokens = torch.randint(1000, (8, 256)).cuda()
    padding = (tokens == 0).cumsum(1) > 0
    with torch.autocast("cuda", torch.bfloat16):
        logits = layer(embedding(tokens), src_key_padding_mask=padding) @ embedding.weight.T
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.roll(-1, 1).flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item(), (logits.topk(5).indices == tokens[..., None]).sum().item()

statistics = torch.cuda.memory_stats()
print(
    "TRUTH", json.dumps({key: statistics[key] for key in statistics if key.endswith((".all.peak", ".all.allocated"))})
)
