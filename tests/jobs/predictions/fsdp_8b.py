"""Llama 3 8B with random weights: on one GPU, under FSDP2, or on fake tensors."""

import argparse
import contextlib
import os

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

p = argparse.ArgumentParser()
p.add_argument("--mode", default="cuda", choices=["cuda", "meta", "fake", "fsdp"])
p.add_argument("--layers", type=int, default=32)
p.add_argument("--batch", type=int, default=1)
p.add_argument("--seq", type=int, default=4096)
p.add_argument("--world", type=int, default=8)
p.add_argument("--dtype", default="bfloat16")
p.add_argument("--mp", action="store_true")
p.add_argument("--autocast", action="store_true")
p.add_argument("--ckpt", action="store_true")
p.add_argument("--lora", action="store_true")
a = p.parse_args()
cfg = LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=a.layers,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=131072,
    use_cache=False,
)
dev = "meta" if a.mode == "meta" else "cuda"
ctx = contextlib.nullcontext()
if a.mode == "fake":
    from torch._subclasses.fake_tensor import FakeTensorMode

    ctx = FakeTensorMode()
    dev = "cpu"
with ctx:
    with torch.device("meta" if a.mode == "fsdp" else dev):
        model = AutoModelForCausalLM.from_config(cfg, dtype=getattr(torch, a.dtype))
        if a.lora:
            from peft import LoraConfig, get_peft_model

            layers = model.model.layers
            model = get_peft_model(model, LoraConfig(r=16, target_modules="all-linear"), autocast_adapter_dtype=False)
        else:
            layers = model.model.layers
    if a.ckpt:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    if a.mode == "fsdp":  # rank 0 of `world`, with PyTorch's own fake process group
        import torch.distributed as dist
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
        from torch.testing._internal.distributed.fake_pg import FakeStore

        if "RANK" in os.environ:  # under torchrun: NCCL
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            dist.init_process_group("nccl")
            a.world = dist.get_world_size()
        else:
            torch.cuda.set_device(0)
            dist.init_process_group("fake", rank=0, world_size=a.world, store=FakeStore())
        kw = {"mesh": init_device_mesh("cuda", (a.world,))}
        if a.mp:
            kw["mp_policy"] = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
        for layer in layers:
            fully_shard(layer, **kw)
        fully_shard(model, **kw)
        model.to_empty(device="cuda")
    model.train()
    opt = torch.optim.AdamW([q for q in model.parameters() if q.requires_grad], lr=1e-5)
    for _ in range(3):
        ids = torch.randint(0, 128256, (a.batch, a.seq), device=dev)
        with torch.autocast("cuda", torch.bfloat16, enabled=a.autocast):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        opt.step()
        opt.zero_grad()
