"""Correct jobs, of the kinds that look most like faults."""

import os

import torch
import torch._dynamo
import torch.distributed as dist
from forked import join, layers, run_scenarios, scenario, train
from torch import nn
from torch.distributed import autograd, rpc
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel


@scenario(ranks=2)
def ddp(rank, gloo=False, seeing_one_gpu=False):
    """The model is built on the CPU, batches vary in length, and rank 0 alone evaluates and saves."""
    if seeing_one_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(rank)
    device = join(rank, "gloo" if gloo else "nccl")
    model = DistributedDataParallel(layers(6, 256 if gloo else 2048).to(device))
    optimizer, width = torch.optim.AdamW(model.parameters()), model.module[0].in_features
    for _ in range(3):
        train(model, lambda: torch.randn(int(torch.randint(32, 256, ())), width).to(device), 5, optimizer)
        if rank == 0:
            with torch.no_grad():
                model.module(torch.randn(512, width, device=device))
            torch.save(model.module.state_dict(), os.devnull)
        dist.barrier()
    dist.destroy_process_group()


@scenario(ranks=2)
def tensor_parallel(rank):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    device = join(rank, "nccl")
    model = layers(2, 2048, device)
    parallelize_module(model, init_device_mesh("cuda", (2,)), {"0": ColwiseParallel(), "1": RowwiseParallel()})
    train(model, lambda: torch.randn(64, 2048, device=device), 8)
    dist.destroy_process_group()


@scenario(ranks=2)
def pipeline(rank):
    """The stages run the same code, and the first holds far more."""
    device = join(rank, "nccl")
    stage = layers(12 if rank == 0 else 1, 2048, device)
    optimizer = torch.optim.AdamW(stage.parameters())
    for _ in range(8):
        optimizer.zero_grad()
        passed = torch.empty(64, 2048, device=device)
        if rank == 0:
            output = stage(torch.randn(64, 2048, device=device))
            dist.send(output.detach(), 1)
            dist.recv(passed, 1)
            output.backward(passed)
        else:
            dist.recv(passed, 0)
            stage(passed.requires_grad_()).square().mean().backward()
            dist.send(passed.grad, 0)
        optimizer.step()
        dist.all_reduce(torch.zeros(1, device=device))
    dist.destroy_process_group()


@scenario(ranks=1)
def two_gpus(rank):
    join(rank, "gloo")
    first, second = layers(3, 1024, "cuda:0"), layers(1, 1024, "cuda:1")
    optimizer = torch.optim.AdamW([*first.parameters(), *second.parameters()])
    for _ in range(8):
        optimizer.zero_grad()
        second(first(torch.randn(64, 1024, device="cuda:0")).to("cuda:1")).square().mean().backward()
        optimizer.step()


class Shard(nn.Module):
    """Large enough to be worth a process."""

    def __init__(self, gpu):
        super().__init__()
        torch.cuda.set_device(gpu)
        self.layers, self.gpu = layers(12, 4096, gpu), gpu

    def forward(self, batch):
        with torch.cuda.device(self.gpu):
            return self.layers(batch.cuda()).cpu()

    def parameter_rrefs(self):
        return [rpc.RRef(parameter) for parameter in self.parameters()]


@scenario(ranks=3)
def model_over_rpc(rank):
    from torch.distributed.optim import DistributedOptimizer

    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=3)
    if rank == 0:
        shards = [rpc.remote(f"worker{worker}", Shard, (worker - 1,)) for worker in (1, 2)]
        parameters = [parameter for shard in shards for parameter in shard.rpc_sync().parameter_rrefs()]
        optimizer = DistributedOptimizer(torch.optim.SGD, parameters, lr=0.1)
        for _ in range(10):
            with autograd.context() as context:
                output = shards[1].remote().forward(shards[0].remote().forward(torch.randn(8, 4096)).to_here())
                autograd.backward(context, [output.to_here().sum()])
                optimizer.step(context)
    rpc.shutdown()


run_scenarios()
