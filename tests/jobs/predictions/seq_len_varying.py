"""Batches of varying length. The argument, if any, is the longest that is allowed."""

import sys

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

cap = int(sys.argv[1]) if len(sys.argv) > 1 else 10**9
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(
        Qwen2Config(
            vocab_size=151936,
            hidden_size=1536,
            intermediate_size=8960,
            num_hidden_layers=4,
            num_attention_heads=12,
            num_key_value_heads=2,
        ),
        dtype=torch.bfloat16,
    )
opt = torch.optim.AdamW(model.parameters(), fused=True)
for n in (300, 926, 1214):
    ids = torch.randint(0, 1000, (8, min(n, cap))).cuda()
    model(input_ids=ids, labels=ids).loss.backward()
    opt.step()
    opt.zero_grad()
