"""generate() continues sixteen prompts, and returns its cache."""

import json

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=4, num_attention_heads=16)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
prompts = torch.randint(config.vocab_size, (16, 512), device="cuda")
result = model.generate(
    prompts,
    attention_mask=torch.ones_like(prompts),
    min_new_tokens=4,
    max_new_tokens=4,
    pad_token_id=0,
    return_dict_in_generate=True,
)
cached = sum(layer.keys.nbytes + layer.values.nbytes for layer in result.past_key_values.layers)
print("TRUTH", json.dumps({"scenario": "llama_generate:0", "cache_bytes": cached}))
