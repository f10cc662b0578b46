"""An inference loop keeps each request's key-value cache in a dict of conversations that is never cleaned."""

import argparse
import random

import torch
from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig

parser = argparse.ArgumentParser()
parser.add_argument("--requests", type=int, default=80)
parser.add_argument("--fixed", action="store_true", help="keep only the last four conversations")
args = parser.parse_args()

config = LlamaConfig(
    vocab_size=32000, hidden_size=2048, intermediate_size=5632, num_hidden_layers=8, num_attention_heads=16
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
conversations = {}


@torch.inference_mode()
def answer(request, prompt):
    cache = DynamicCache(config=config)
    tokens = prompt.cuda()
    for _ in range(4):
        logits = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        tokens = logits.argmax(-1)
    conversations[request] = cache
    if args.fixed and len(conversations) > 4:
        del conversations[next(iter(conversations))]


random.seed(0)
for request in range(args.requests):
    answer(request, torch.randint(config.vocab_size, (1, random.randint(64, 2048))))
    if request in (0, args.requests - 1):
        print(f"after request {request}: {torch.cuda.memory_allocated() / 2**30:.2f} GiB")
