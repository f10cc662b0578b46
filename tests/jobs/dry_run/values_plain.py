"""Scenes whose sizes or branches depend on values. A comment marks each line that is to be reported as a guess."""

import ctypes
import math
import resource

import torch
import values_scenes
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 1 << 20


def activations(*shape):
    return nn.Linear(8, shape[-1], device="cuda")(torch.ones(*shape[:-1], 8, device="cuda"))


def peak_rss():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def scene_large_copies_touch_no_pages():
    weights = torch.empty(1024 * MIB, dtype=torch.bfloat16)
    torch.ones(1, device="cuda").cpu()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    on_gpu = weights.cuda()
    on_gpu.clone().zero_().cpu()
    weights.untyped_storage().cuda().cpu()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 500


def scene_values_end_with_their_tensors():
    before = peak_rss()
    for size in range(100):
        torch.arange(MIB // 2 + size, device="cuda")
    kept = [torch.zeros(MIB // 4, device="cuda") + 1 for _ in range(300)]
    assert peak_rss() - before < len(kept) * MIB / 3


def scene_masks():
    lengths = torch.tensor([100, 300, 700, 200]).cuda()
    mask = torch.arange(1024, device="cuda")[None] < lengths[:, None]
    labels = torch.ones(4, 1024, dtype=torch.long, device="cuda").masked_fill(~mask, -100)
    kept = activations(4, 1024, 256)[labels != -100]
    assert kept.shape == (1300, 256)
    kept.sum().backward()
    assert mask.cumsum(1)[:, -1].tolist() == [100, 300, 700, 200]
    assert mask.to("cuda:1").sum().item() == 1300
    assert torch.histc(lengths, 2, 0, 800).tolist() == [3, 1]


def scene_resized():
    assert torch.tensor([1, 2]).cuda().resize_(1000)[:2].tolist() == [1, 2]


def scene_large_integer_inputs():
    tokens = torch.arange(10_000_000).cuda()
    assert tokens[-3:].tolist() == [9_999_997, 9_999_998, 9_999_999]
    assert len(tokens[tokens % 1000 == 0]) == 10_000


def scene_packed_sequences():
    lengths = (torch.tensor([[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]).cuda() != 0).sum(1)
    packed = nn.utils.rnn.pack_padded_sequence(activations(3, 4, 8), lengths.cpu(), True, enforce_sorted=False)
    padded, found = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)
    assert (len(packed.data), found.tolist()) == (7, [2, 4, 1])
    padded.sum().backward()


def scene_graph_batches():
    graph = torch.repeat_interleave(torch.tensor([30, 50, 20]).cuda())
    edges = torch.randint(100, (2, 500))
    loops, edges = int((edges[0] == edges[1]).sum()), edges.cuda()
    source, target = edges[:, edges[0] != edges[1]]
    nodes = activations(100, 16)
    nodes = torch.zeros_like(nodes).index_add_(0, target, nodes[source])
    pooled = nodes.new_zeros(int(graph.max()) + 1, 16).scatter_add_(0, graph[:, None].expand(-1, 16), nodes)
    pooled.sum().backward()
    assert (len(source), len(pooled)) == (500 - loops, 3)


def scene_sparse_gradients():
    table = nn.Embedding(1000, 8, sparse=True, device="cuda")
    table(torch.tensor([5, 7, 5, 9]).cuda()).sum().backward()
    assert table.weight.grad.coalesce().indices().tolist() == [[5, 7, 9]]
    torch.optim.SparseAdam(table.parameters()).step()


def scene_loss_scaler():
    for fused in (False, True):
        model = nn.Linear(512, 512).cuda()
        optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=fused), torch.amp.GradScaler()
        for _ in range(3):
            with torch.autocast("cuda", torch.float16):
                loss = -model(torch.randn(64, 512, device="cuda")).log().mean()
            assert torch.isfinite(loss).tolist()  # branch
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            numbers = [loss.item(), float(nn.utils.clip_grad_norm_(model.parameters(), 1.0))]
            assert all(0 < number < math.inf for number in numbers)
            scaler.step(optimizer)
            scaler.update()
        assert ([int(state["step"]) for state in optimizer.state.values()], scaler.get_scale()) == ([3, 3], 65536)


def scene_nothing_is_nan():
    for x in (activations(1), activations(100, 100), activations(8192, 32768)):
        assert [bool((x.isnan() | x.isinf()).any()), bool(x.isfinite().all())] == [False, True]  # branch
        assert (~x.isfinite()).sum().item() == 0  # size
        assert x.softmax(-1).ge(0).all().tolist()  # branch


def scene_checks_pass():
    boxes = activations(100, 4)
    assert (boxes[:, 2:] >= boxes[:, :2]).all(), "a box is inside out"  # branch
    if (boxes > 0.5).any().item():  # branch
        raise ValueError(f"{len(boxes)} boxes are too large")
    if not torch.equal(boxes.argmax(0), boxes.argmax(1)[:4]):  # branch
        raise ValueError
    try:
        assert torch.ones(3, device="cuda").sum() == 4
    except AssertionError:
        return
    raise RuntimeError("a check of computed values must still fail")


def scene_routing_is_balanced():
    scores = activations(4096, 8)
    for chosen in (scores.topk(2).indices, scores.argmax(1, True), scores.argsort()[:, :2], scores.multinomial(1)):
        counts = [len(scores[(chosen == expert).any(1)]) for expert in range(8)]  # size
        assert counts == [chosen.numel() // 8] * 8


def scene_sampling_avoids_the_last_token():
    for _ in range(20):
        token = torch.distributions.Categorical(logits=activations(1, 30)).sample()  # branch
        assert 2 < token.item() < 27  # size


def scene_thresholds():
    scores = activations(10_000)
    for threshold in (0.5, 0.9):
        kept = len(scores[scores > threshold])  # size, more
        assert kept == (scores > threshold).sum().item()  # size, more
    correct = 0
    correct += (scores > 0.5).sum().item()  # size
    return kept


def scene_large_masks():
    positions = torch.arange(8192, device="cuda")
    mask = (positions[:, None] >= positions).expand(8, 1, -1, -1)
    assert not mask.all().tolist()  # branch
    count = mask.sum().item()  # size, more
    assert 0.4 < count / mask.numel() < 0.6


def scene_floats_that_decide():
    loss = activations(4).mean()
    print(f"{loss.item():.3f}", round(loss.item(), 2), activations(4))
    assert loss.item() < 100  # branch
    assert torch.ones(1 + int(loss * 10)).numel()  # size
    totals = torch.zeros(2, device="cuda")
    totals[0] += loss.detach()
    totals[1] += 32
    assert int(totals[1]) == 32  # size


def scene_random_sizes_survive_recomputation():
    def drop_tokens(x):
        return x[torch.rand(len(x), device="cuda") < 0.25].square()  # size

    kept = checkpoint(drop_tokens, activations(4000, 8), use_reentrant=False)
    kept.sum().backward()
    assert 900 < len(kept) < 1100
    return len(kept)


def scene_guessed_indexes_out_of_range():
    table = torch.arange(4).cuda()
    table[activations(64, 100).argmax(1)].tolist()  # size


def scene_reused_addresses():
    first = torch.full((100,), 7, device="cuda")
    address = first.data_ptr()
    del first
    second = torch.empty(100, dtype=torch.long, device="cuda")
    assert second.data_ptr() == address
    assert second[0].item() != 7  # size


def scene_cuda_graphs():
    counter, step = torch.zeros((), dtype=torch.long, device="cuda"), torch.tensor(2).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += step
    assert counter.zero_().item() == 0
    graph.replay()
    counter.item()  # size
    assert step.item() == 2


def scene_extensions():
    runtime, sizes = ctypes.CDLL(None), torch.tensor([3, 4]).cuda()
    counts, cleared = torch.zeros(2, dtype=torch.long, device="cuda"), sizes.clone()

    class Dim3(ctypes.Structure):
        _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]

    assert runtime.cudaMemset(ctypes.c_void_p(cleared.data_ptr()), 0, ctypes.c_size_t(16)) == 0
    assert runtime.cudaLaunchKernel(None, Dim3(1, 1, 1), Dim3(1, 1, 1), None, ctypes.c_size_t(0), None) == 0
    counts.tolist()  # size
    cleared.tolist()  # size
    assert sizes.tolist() == [3, 4]


values_scenes.run(globals())
