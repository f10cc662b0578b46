"""Synthetic runs for the page: a large job, a hang, a fragmented GPU, brief peaks, and hostile names."""

import random

from support.synthetic import MS, Run

MIB = 1 << 20
CONTEXT = 300 * MIB
MARKUP = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1>"
FORMULA = "=cmd()"


def large_job(directory, ranks=512, stray_hosts=(3, 17, 40), steps=3, depth=6):
    """Eight ranks to a host. On `stray_hosts`, each rank also has a context on GPU 2."""
    run = Run(directory)
    started, frames = run.now, [(f"/site-packages/torch/nn/m{n}.py", n + 1, f"call{n}") for n in range(depth)]
    for node in range(ranks // 8):
        run.now, gpus, members = started, [f"GPU-{node:03}-{n}" for n in range(8)], []
        for local in range(8):
            facts = {"rank": node * 8 + local, "local_rank": local, "world_size": ranks, "node_rank": node}
            members.append(run.process(gpus=gpus, host=f"node{node:02}", endpoint="head:1", launch=f"l{node}", **facts))
        begun = run.now
        for local, process in enumerate(members):
            run.now = begun
            process.context(local, CONTEXT, process.site(line=10), current_device=local)
            if node in stray_hosts and local != 2:
                process.context(2, CONTEXT, process.site(line=12), current_device=2)
            _train(process, local, steps, frames)
        for local, process in enumerate(members):
            used = {process.pid: CONTEXT + process.reserved[local]}
            used |= {p.pid: CONTEXT for p in members if node in stray_hosts and local == 2 and p is not process}
            before = len(run.processes[0].tables["gpu_samples"])
            run.sample(gpus[local], sum(used.values()), used, index=local)
            if node:
                members[0].tables["gpu_samples"] += run.processes[0].tables["gpu_samples"][before:]
                del run.processes[0].tables["gpu_samples"][before:]
    run.advance(10 * MS)
    return run.write()


def _train(process, device, steps, frames):
    process.segment(4096 * MIB, device)
    process.label(process.alloc(1024 * MIB, process.site(line=20), device), "parameter", "body.weight")
    layers = [process.site(line=30 + n, phase="forward", module=f"layers.{n}", library=frames) for n in range(4)]
    for _ in range(steps):
        held = [process.alloc(512 * MIB, site, device) for site in layers]
        for block in reversed(held):
            process.free(block, freed_in="backward")
        process.step()


def hang(directory, ranks=4, odd=2, ahead=0):
    """All wait in an all_reduce, except one that made a barrier and `ahead` more calls. They were then killed."""
    run = Run(directory)
    for rank in range(ranks):
        process = run.process(rank=rank, world_size=ranks, gpus=(), exit=None)
        process.alloc(MIB, process.site(line=5), device=-1)
        process.row("groups", group_name="0", description="default_pg", backend="gloo", ranks=list(range(ranks)))
        for seq in range(6 + ahead * (rank == odd)):
            op, size, line = ("barrier", 0, 61) if (rank, seq) == (odd, 5) else ("all_reduce", MIB, 48)
            call = {"group_name": "0", "seq": seq, "op": op, "bytes": size, "device": -1, "step": seq}
            process.row("collectives", call_id=seq, site_id=process.site(line=line), **call)
            if seq < 5:
                process.row("collective_ends", call_id=seq, outcome="completed")
    run.advance(60_000 * MS)
    return run.write()


def plateaus(directory, loading_mib=0):
    """100 MiB from two stacks, 20 s of nothing, and then a forward pass of levels that each last for a second."""
    run = Run(directory)
    process = run.process(rank=0, script="plateaus.py")
    started = run.now
    for size, depth in ((60, 1), (40, 2)):
        library = [("/site-packages/torch/" + "a_long_name/" * 9 + "init.py", 7, "fill")] * depth
        process.alloc(size * MIB, process.site("plateaus.py", 9, library=library))
    if loading_mib:
        process.free(process.alloc(loading_mib * MIB, process.site("plateaus.py", 10)))
    site, held = process.site("plateaus.py", 20, phase="forward"), []
    for second, size in enumerate((50, 100, 250, 0, 0, 0), 20):
        run.now = started + second * 1000 * MS
        held.append(process.alloc(size * MIB, site)) if size else process.free(held.pop())
    return run.write()


def late_context(directory, script, strays):
    """Two ranks. If one `strays`, it does so after both GPUs have peaked."""
    run = Run(directory)
    for rank in range(2):
        process = run.process(rank=rank, world_size=2, gpus=["GPU-a", "GPU-b"], script=script)
        process.context(rank, CONTEXT, process.site(line=2))
        process.free(process.alloc(64 * MIB, process.site(line=3), rank))
    if strays:
        process.context(0, CONTEXT, process.site(line=9))
    return run.write()


def fragmented(directory, segments=60):
    """Every segment is pinned by a few small blocks, and a request that is larger than any hole fails."""
    run, chance = Run(directory), random.Random(1)
    process = run.process(rank=0, exit={"state": "exception", "type": "torch.OutOfMemoryError"})
    process.context(0, CONTEXT, process.site(line=2))
    sites = [process.site(line=40, phase="forward"), process.site(line=55, phase="backward")]
    for _ in range(segments):
        size = chance.choice([128, 256, 384]) * MIB
        segment = process.segment(size)
        for slot in chance.sample(range(8), 3):
            process.alloc(size // 16, chance.choice(sites), address=segment["address"] + slot * size // 8)
    failing = process.site(line=70, op="aten::bmm", phase="forward")
    process.oom(900 * MIB, failing, largest_free_bytes=264 * MIB, device_free_bytes=200 * MIB)
    return run.write()


def unknown_request(directory):
    """A library fails to allocate, and does not say how much."""
    run = Run(directory)
    process = run.process(rank=0, exit={"state": "exception", "type": "torch.OutOfMemoryError"})
    process.alloc(MIB, process.site(line=5), address=process.segment(4 * MIB)["address"])
    process.oom(-1, process.site(line=6), requester="cuBLAS")
    return run.write()


def needles(directory, events=6000):
    """Two ranks churn on one GPU. Each once holds far more, for an instant. Returns the path and the joint peak."""
    run, chance = Run(directory), random.Random(2)
    ranks = [run.process(rank=rank, world_size=2, script="needles.py") for rank in range(2)]
    sites, held, peak = [process.site(line=8) for process in ranks], [[], []], 0
    for event in range(events):
        rank = event % 2
        process = ranks[rank]
        if event in (events // 3 // 2 * 2, events // 4 * 2 + 1):
            needle = process.alloc((900 - 200 * rank) * MIB, process.site(line=99))
            peak = max(peak, sum(each.allocated[0] for each in ranks))
            process.free(needle)
        elif len(held[rank]) > chance.randrange(20):
            process.free(held[rank].pop(chance.randrange(len(held[rank]))))
        else:
            held[rank].append(process.alloc(chance.randint(1, 8) * MIB, sites[rank]))
    return run.write(), peak


def hostile(directory):
    """Markup or a formula wherever a trace can hold text."""
    run = Run(directory, host=MARKUP)
    for rank, name in enumerate([MARKUP, FORMULA]):
        facts = {"label": name, "script": f"{name}.py", "missing": {name: name}, "versions": {"torch": name}}
        process = run.process(rank=rank, world_size=2, gpus=["GPU-a", "GPU-b"], **facts)
        site = process.site(file=name, function=name, op=name, module=name, region=name, library=[(name, 1, name)])
        for device in {0, rank}:
            process.context(device, CONTEXT, site)
        process.row("groups", group_name=name, description=name, backend="nccl", ranks=[0, 1])
        process.alloc(MIB, site, rank, address=process.segment(4 * MIB, rank)["address"])
        process.row("collectives", call_id=1, group_name=name, seq=0, op=name, bytes=8, device=rank, site_id=site)
        process.oom(64 * MIB, site, rank)
    return run.write()
