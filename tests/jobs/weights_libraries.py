"""Loads sharded models and an adapter from the owner or directory in the first argument, and compiles a function."""

import json
import sys

import torch
from diffusers import AutoencoderKL
from peft import PeftModel
from transformers import AutoModelForCausalLM

owner, peaks = sys.argv[1], []
large = torch.nn.Linear(8192, 8192)  # large enough to have the CPU kernels wrapped
text = AutoModelForCausalLM.from_pretrained(f"{owner}/text", dtype=torch.bfloat16, device_map="cuda")
peaks.append(torch.cuda.memory_allocated())
text = PeftModel.from_pretrained(text, f"{owner}/adapter")
peaks.append(torch.cuda.memory_allocated())
image = AutoencoderKL.from_pretrained(f"{owner}/image", torch_dtype=torch.float16).cuda()
peaks.append(torch.cuda.memory_allocated())


@torch.compile(backend="aot_eager", fullgraph=True)
def step(x):
    return large(torch.cat([x, torch.zeros(1, 8192).normal_().cuda()])).sum()


large.cuda()
step(torch.ones(1, 8192, device="cuda")).backward()
print("TRUTH", json.dumps([*peaks, torch.cuda.max_memory_allocated()]))
