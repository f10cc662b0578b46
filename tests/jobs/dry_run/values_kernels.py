"""Scenes with Triton's kernels and compiled code. A comment marks each line that is to be reported as a guess."""

import torch
import triton
import triton.language as tl
import values_scenes


@triton.jit
def double(source, target, count, block: tl.constexpr):
    offsets = tl.arange(0, block)
    tl.store(target + offsets, 2 * tl.load(source + offsets, offsets < count), offsets < count)


def scene_triton():
    source, target = torch.tensor([1, 2, 3]).cuda(), torch.tensor([4, 5, 6]).cuda()
    double[(1,)](source, count=3, target=target, block=4)
    assert source.tolist() == [1, 2, 3]
    target.tolist()  # size
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        double[(1,)](source, target, 3, 4)
    assert target.zero_().tolist() == [0, 0, 0]
    graph.replay()
    target.cpu()  # size


def scene_compiled():
    @torch.compile
    def count(mask, total):
        total += mask.sum()
        return mask.cumsum(0)

    mask, total = torch.tensor([True, False, True]).cuda(), torch.tensor(5).cuda()
    count(mask, total).tolist()  # size
    total.item()  # size
    assert mask.tolist() == [True, False, True]


def scene_graph_break():
    @torch.compile
    def select(x):
        positive = x.sin() > 0.5
        return x[positive].sum()  # size, more

    select(torch.ones(4096, device="cuda"))


values_scenes.run(globals())
