"""The caller keeps what makes worker 1 hold memory: RRefs or autograd contexts."""

import threading
import time

import torch
from forked import MIB, run_scenarios, scenario, tell
from torch.distributed import autograd, rpc

WEIGHT = torch.zeros(MIB, requires_grad=True)


def embed(step):
    return torch.full((MIB,), float(step))


def score():
    return WEIGHT.exp().sum()


def score_in_open_context():
    autograd.context().__enter__()
    rpc.rpc_sync("worker1", score)  # never released


def owned():
    return int(torch._C._distributed_rpc._rref_context_get_debug_info()["num_owner_rrefs"])


@scenario(ranks=2)
def keeps(rank, rrefs=False, contexts=False):
    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2)
    if rank == 0:
        shards, kept = [rpc.remote("worker1", embed, (shard,)) for shard in range(12)], []
        for step in range(24):
            result = rpc.remote("worker1", embed, (step,))  # each step
            result.to_here()
            if contexts:
                thread = threading.Thread(target=score_in_open_context)
                thread.start()
                thread.join()
            else:
                with autograd.context():
                    rpc.rpc_sync("worker1", score)
            if rrefs:
                kept.append(result)
            time.sleep(0.05)
        tell(rank, rrefs=rpc.rpc_sync("worker1", owned), shards=len(shards))
    rpc.shutdown()


run_scenarios()
