"""generate() on Llama 3 8B with random weights."""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

p = argparse.ArgumentParser()
p.add_argument("--batch", type=int, default=2)
p.add_argument("--prompt", type=int, default=1024)
p.add_argument("--new", type=int, default=8)
p.add_argument("--requests", type=int, default=3)
p.add_argument("--layers", type=int, default=32)
p.add_argument("--keep", action="store_true")
p.add_argument("--sleep", type=float, default=0)
a = p.parse_args()
cfg = LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=a.layers,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=131072,
    eos_token_id=None,
    pad_token_id=0,
)  # Llama 3 8B: 128 KiB of KV a token
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(cfg, dtype=torch.bfloat16).eval()
sessions = {}


def handle(i):
    ids = torch.randint(1, 1000, (a.batch, a.prompt)).cuda()
    out = model.generate(
        ids,
        attention_mask=torch.ones(a.batch, a.prompt, dtype=torch.long).cuda(),
        max_new_tokens=a.new,
        do_sample=False,
        return_dict_in_generate=True,
    )
    if a.keep:
        sessions[i] = out.past_key_values


for i in range(a.requests):
    handle(i)
    time.sleep(a.sleep)
