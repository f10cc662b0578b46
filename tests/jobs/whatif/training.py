"""Train real models under given changes, and report the allocator's own peaks.

Each argument is a JSON object of the options below. Each runs in a forked child, since the imports cost the most.
"""

import gc
import json
import multiprocessing
import os
import socket
import sys
from dataclasses import dataclass

import torch
import torch._dynamo  # every optimizer imports it
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForMaskedLM, LlamaConfig, LlamaForCausalLM

import torch_memtrace

FORK = multiprocessing.get_context("fork")


@dataclass
class Options:
    model: str = "decoder"
    precision: str = "float32"  # or bfloat16, or autocast
    accumulation: int = 1
    batch_size: int = 2
    loader: bool = True  # which gives the batch size
    checkpoint: bool = False
    optimizer: str = "adamw"
    allocator: str = ""
    shard: int = 0
    record: str = ""  # the directory for its trace
    steps: int = 3
    survives: bool = True  # an OOM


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


class Attention(nn.Module):
    """Its first layer is given the batch first, and computes with the sequence first."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, batch_first=True), 3)

    def forward(self, features):
        return {"loss": self.encoder(features).sum()}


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
        model = LlamaForCausalLM(LlamaConfig(vocab_size=16000, use_cache=False, **sizes))
        return model, list(model.model.layers)
    if name == "encoder":
        model = BertForMaskedLM(BertConfig(vocab_size=16000, **sizes))
        return model, list(model.bert.encoder.layer)
    if name == "attention":
        model = Attention()
        return model, list(model.encoder.layers)
    model = Convolutional()
    return model, list(model.blocks)


def inputs(options, size):
    if options.model == "attention":
        return {"features": torch.empty(size, 128, 512).cuda()}
    if options.model == "convolutional":
        images = torch.empty(size, 3, 256, 256)
        return {"images": images.cuda(), "labels": torch.zeros(size, dtype=torch.long).cuda()}
    tokens = torch.stack([torch.ones(512, dtype=torch.long)] * size).cuda()
    return {"input_ids": tokens, "labels": tokens}


def prepare(options):
    torch.set_default_dtype(torch.bfloat16 if options.precision == "bfloat16" else torch.float32)
    with torch.device("meta" if options.shard else "cuda"):
        model, blocks = build(options.model)
    torch.set_default_dtype(torch.float32)
    if options.checkpoint:
        apply_activation_checkpointing(model, check_fn=lambda module: any(module is block for block in blocks))
    if options.shard:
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
    loader = iter(DataLoader(range(1 << 20), options.batch_size, collate_fn=len)) if options.loader else None
    for _ in range(options.steps):
        for _ in range(options.accumulation):
            with torch.autocast("cuda", torch.bfloat16, enabled=options.precision == "autocast"):
                loss = model(**inputs(options, next(loader) if loader else options.batch_size))["loss"]
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def measure(rank, options):
    if options.allocator:
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = options.allocator
        torch.cuda.memory._set_allocator_settings(options.allocator)
    if options.record:
        os.environ["TORCH_MEMTRACE_DIR"] = options.record
        torch_memtrace.start()
    if options.shard:
        torch.cuda.set_device(rank)
        torch.distributed.init_process_group("nccl", rank=rank, world_size=options.shard)
    failure = None
    try:
        train(options)
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "CUBLAS_STATUS_ALLOC_FAILED" not in str(error):
            raise
        failure = error
    peaks = {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}
    if not rank:
        print("TRUTH", json.dumps(peaks | {"fits": failure is None}), flush=True)
    if options.shard:
        torch.distributed.destroy_process_group()
    if failure and not options.survives:
        raise failure


gc.freeze()
for text in sys.argv[1:]:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(listener.getsockname()[1]))
    chosen = Options(**json.loads(text))
    ranks = [FORK.Process(target=measure, args=(rank, chosen)) for rank in range(chosen.shard or 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
        assert process.exitcode == (0 if chosen.survives else 1)
