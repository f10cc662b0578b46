"""Calls that take other kernels on each generation of GPU. It prints those that fail, and attention's kernel."""

import json
import os
import sys

import torch
from torch import nn
from torch.nn import functional


def tensor(*shape, dtype=torch.float16):
    return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)


def attention(heads=8, **options):
    keys = tensor(2, heads, 256, 64)
    return functional.scaled_dot_product_attention(tensor(2, 8, 256, 64), keys, keys, **options)


def tuned_convolution():
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        return functional.conv2d(tensor(2, 8, 20, 20), tensor(8, 8, 3, 3))


def graph():
    source = tensor(64, 64).detach()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        result = source @ source
    captured.replay()
    return result


def float8():
    left, scale = torch.zeros(64, 64, device="cuda", dtype=torch.float8_e4m3fn), torch.ones((), device="cuda")
    return torch._scaled_mm(left, left.T, scale, scale, out_dtype=torch.bfloat16)


def grouped():
    ends = torch.tensor([32, 64], dtype=torch.int32).cuda()
    return torch._grouped_mm(tensor(64, 64, dtype=torch.bfloat16), tensor(2, 64, 64, dtype=torch.bfloat16), ends)


def ctc():
    targets = torch.ones(4, 5, dtype=torch.long, device="cuda")
    return functional.ctc_loss(tensor(20, 4, 8, dtype=torch.float32).log_softmax(2), targets, [20] * 4, [5] * 4)


CALLS = {  # each with the lowest compute capability that has it
    "causal attention": (75, lambda: attention(is_causal=True, dropout_p=0.1)),
    "masked attention": (75, lambda: attention(attn_mask=torch.ones(256, 256, dtype=torch.bool, device="cuda"))),
    "grouped attention": (75, lambda: attention(2, enable_gqa=True)),
    "convolution": (75, lambda: functional.conv3d(tensor(2, 8, 8, 8, 8), tensor(8, 4, 3, 3, 3), tensor(8), groups=2)),
    "transposed": (75, lambda: functional.conv_transpose2d(tensor(2, 8, 9, 9), tensor(8, 8, 3, 3))),
    "tuned": (75, tuned_convolution),
    "batch norm": (75, lambda: nn.BatchNorm2d(8).cuda()(tensor(2, 8, 9, 9).to(memory_format=torch.channels_last))),
    "resampling": (75, lambda: functional.grid_sample(tensor(2, 8, 9, 9), tensor(2, 9, 9, 2), align_corners=True)),
    "norms": (75, lambda: functional.rms_norm(functional.group_norm(tensor(4, 8, 4096), 2), [4096])),
    "sorting": (75, lambda: tensor(4, 100_000).sort().values.cumsum(1).topk(50).values),
    "compiled at run time": (75, lambda: torch.special.i0e(tensor(64, dtype=torch.float32))),
    "ctc": (75, ctc),
    "graph": (75, graph),
    "int8": (80, lambda: torch._int_mm(*[torch.zeros(64, 64, dtype=torch.int8, device="cuda")] * 2)),
    "float8": (89, float8),
    "experts": (80, grouped),
}

for capability in sys.argv[1:]:
    if os.fork() == 0:
        os.environ["SIMGPU_CAPABILITY"], failed = capability, {}
        for name, call in ((name, call) for name, (lowest, call) in CALLS.items() if lowest <= int(capability)):
            try:
                if (result := call()).requires_grad:
                    result.backward(torch.ones_like(result))
            except RuntimeError as error:
                failed[name] = str(error)[:200]
        print("TRUTH", json.dumps({"failed": failed, "attention": attention().grad_fn.name()}), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
