"""Train real models under given changes, and report the allocator's own peaks.

Each argument is a JSON object of the options below. With several, they run one after another, from an empty cache.
"""

import gc
import json
import os
import sys
from dataclasses import dataclass

import torch
import transformers
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing


@dataclass
class Options:
    model: str = "decoder"
    precision: str = "float32"  # or bfloat16, or autocast
    accumulation: int = 1
    batch_size: int = 2
    checkpoint: bool = False
    optimizer: str = "adamw"
    allocator: str = ""
    shard: bool = False
    steps: int = 3


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 1),
            nn.BatchNorm2d(width),
        )

    def forward(self, x):
        return (x + self.body(x)).relu_()


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 512, 4, stride=4)
        self.blocks = nn.Sequential(*(Residual(512) for _ in range(6)))
        self.head = nn.Linear(512, 1000)

    def forward(self, images, labels):
        features = self.blocks(self.stem(images.to(self.stem.weight.dtype)))
        return {"loss": nn.functional.cross_entropy(self.head(features.mean((2, 3))), labels)}


class ByteAdam(torch.optim.Optimizer):
    """Holds what an 8-bit Adam does: two bytes for each element, and a scale for each 256 of them."""

    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in (each for each in self.param_groups[0]["params"] if each.grad is not None):
            for moment in ("first", "second"):
                if moment not in self.state[parameter]:
                    self.state[parameter][moment] = torch.zeros_like(parameter, dtype=torch.uint8)
                    self.state[parameter][f"{moment}_scales"] = torch.zeros(parameter.numel() // 256, device="cuda")
            parameter.add_(parameter.grad, alpha=-1e-3)


def build(name):
    """The model and its repeated blocks. With two rows a batch, the tokens are as many as the hidden units."""
    sizes = {"hidden_size": 1024, "num_hidden_layers": 6, "num_attention_heads": 16, "intermediate_size": 4096}
    if name == "decoder":
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16000, use_cache=False, **sizes))
        return model, list(model.model.layers)
    if name == "encoder":
        model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=16000, **sizes))
        return model, list(model.bert.encoder.layer)
    if name == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, use_cache=False))
        return model, list(model.transformer.h)
    model = Convolutional()
    return model, list(model.blocks)


def inputs(options):
    if options.model == "convolutional":
        images = torch.empty(options.batch_size, 3, 256, 256)
        return {"images": images.cuda(), "labels": torch.zeros(options.batch_size, dtype=torch.long).cuda()}
    tokens = torch.stack([torch.ones(512, dtype=torch.long)] * options.batch_size).cuda()
    return {"input_ids": tokens, "labels": tokens}


def prepare(options):
    torch.set_default_dtype(torch.bfloat16 if options.precision == "bfloat16" else torch.float32)
    with torch.device("meta" if options.shard else "cuda"):
        model, blocks = build(options.model)
    torch.set_default_dtype(torch.float32)
    if options.checkpoint:
        apply_activation_checkpointing(model, check_fn=lambda module: any(module is block for block in blocks))
    if options.shard:
        from torch.distributed.fsdp import fully_shard

        for module in [*blocks, model]:
            fully_shard(module)
        model.to_empty(device="cuda")
    makers = {
        "adamw": torch.optim.AdamW,
        "fused": lambda parameters: torch.optim.AdamW(parameters, fused=True),
        "sgd": torch.optim.SGD,
        "8bit": ByteAdam,
    }
    return model.train(), makers[options.optimizer](model.parameters())


def train(options):
    model, optimizer = prepare(options)
    for _ in range(options.steps):
        for _ in range(options.accumulation):
            with torch.autocast("cuda", torch.bfloat16, enabled=options.precision == "autocast"):
                loss = model(**inputs(options))["loss"]
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def measure(options):
    if options.allocator:
        torch.cuda.memory._set_allocator_settings(options.allocator)
    torch.cuda.reset_peak_memory_stats()
    try:
        train(options)
    except torch.OutOfMemoryError:
        fits = False
    else:
        fits = True
    return {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved(), "fits": fits}


if "RANK" in os.environ:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
for index, text in enumerate(sys.argv[1:]):
    if index:
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.memory._set_allocator_settings("expandable_segments:False")
    print("TRUTH", json.dumps(measure(Options(**json.loads(text)))), flush=True)
if "RANK" in os.environ:
    torch.distributed.destroy_process_group()
