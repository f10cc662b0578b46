"""The jobs that recording is timed on. Each function builds one and returns an iteration of it."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn


def micro():
    """`x + x` on four floats, 25 Python frames deep: nothing but dispatch and one allocation."""
    x = torch.ones(4, device="cuda")

    def descend(depth):
        if depth:
            return descend(depth - 1)
        for _ in range(1000):
            x + x
        return None

    return lambda: descend(21)


def _training(width, heads, layers, batch, length, device):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, batch_first=True)
    model = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randn(batch, length, width, device=device)

    def step():
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


def tiny():
    """An AdamW step of a 4-layer transformer of width 32: nothing but dispatch, of many kinds."""
    return _training(32, 4, 4, 2, 8, "cuda")


def compute():
    """The same model at width 512 on the CPU, where arithmetic dominates."""
    return _training(512, 8, 4, 8, 64, "cpu")


def llama(lengths=(1024,)):
    """An AdamW step of Transformers' Llama with 22 layers and 1.1 billion parameters, on two rows of 1,024 tokens."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 32, "num_key_value_heads": 4}
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(num_hidden_layers=22, **sizes), dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    lengths = itertools.cycle(lengths)

    def step():
        tokens = torch.zeros(2, next(lengths), dtype=torch.long, device="cuda")
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()

    return step


def varying():
    """*llama* with another length at each step, from 256 to 1,024 tokens."""
    return llama(random.Random(0).sample(range(256, 1025), 769))


def threads():
    """Eight threads that each run *micro* at once."""
    pool, runs = ThreadPoolExecutor(8), [micro() for _ in range(8)]
    return lambda: list(pool.map(lambda run: run(), runs))
