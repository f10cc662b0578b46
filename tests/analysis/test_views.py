"""Each view on a tiny run."""

import pytest

from support.synthetic import MS

TORCH = "/env/site-packages/torch/"
TWO_GPUS = ["GPU-a", "GPU-b"]


def test_a_call_site_names_the_users_line_the_call_and_its_origin(run, opened):
    process = run.process()
    step = [(TORCH + "optim/adam.py", 1, "Adam._init_group"), (TORCH + "optim/adam.py", 2, "Adam.step")]
    step += [(TORCH + "optim/optimizer.py", 3, "Optimizer.profile_hook_step.<locals>.wrapper")]
    process.site(line=7, library=step, phase="optimizer")
    process.site(line=8, library=[(TORCH + "serialization.py", 1, "_load"), (TORCH + "serialization.py", 2, "load")])
    process.site(line=9, op="aten::to")
    process.site(file=None, library=[("/env/site-packages/other/serialization.py", 5, "load")])
    assert opened(run.write())("SELECT line, call, origin, innermost_line, len(stack) FROM sites ORDER BY site_id") == [
        (7, "Adam.step", "optimizer", 1, 4),
        (8, "load", "torch.load", 1, 3),
        (9, "aten::to", None, None, 1),
        (None, "aten::empty", None, 5, 1),
    ]


def test_a_blocks_category_is_its_last_label_or_else_its_sites(run, opened):
    process = run.process()
    forward = process.site(phase="forward")
    process.alloc(1, forward)
    scratch, state = process.alloc(2, forward), process.alloc(3, process.site(phase="optimizer"))
    process.alloc(4, process.site(phase="backward"))
    process.alloc(5, process.site(phase="backward", collective="all_reduce"))
    process.alloc(6, process.site(library=[(TORCH + "nn/parallel/distributed.py", 1, "_ddp_init_helper")]))
    process.alloc(7, process.site())
    process.roll()
    process.free(scratch, category="temporary")
    process.label(state, "optimizer_state", owner="layers.0.weight")
    sql = opened(run.write())
    expected = ["activation", "temporary", "optimizer_state", "temporary", "communication", "communication", "unknown"]
    for source in ("allocations", "holders WHERE moment = 'peak'"):
        assert [row[0] for row in sql(f"SELECT category FROM {source} ORDER BY bytes")] == expected
    assert sql("SELECT owner, module FROM allocations WHERE bytes = 3") == [("layers.0.weight", "layers.0")]


def test_site_statistics_tell_how_blocks_were_freed(run, opened):
    process = run.process()
    site = process.site()
    first, second, _ = (process.alloc(size, site) for size in (10, 20, 40))
    process.free(first, freed_in="backward")
    process.step()
    run.advance(4 * MS)
    process.free(second, freed_in="gc")
    sql = opened(run.write())
    columns = "bytes, live_bytes, backward_bytes, gc_bytes, carried_bytes, mean_lifetime_ns, max_lifetime_ns"
    assert sql(f"SELECT {columns} FROM site_stats") == [(70, 40, 10, 20, 20, 5 * MS, 7 * MS)]
    assert sql("SELECT step, peak_allocated_bytes, end_allocated_bytes, allocations FROM steps") == [
        (0, 70, 60, 3),
        (1, 40, 40, 0),
    ]


def test_gpus_are_told_apart_by_uuid_and_never_shared_without_one(run, opened):
    for rank, gpus in enumerate([["GPU-a"], ["GPU-b", "GPU-a"], [], []]):
        run.process(rank=rank, gpus=gpus).alloc(100, device=len(gpus) // 2)
    sql = opened(run.write())
    assert sql(
        "SELECT g.gpu_uuid, names, ranks, allocated_bytes FROM gpus g JOIN gpu_peaks USING (gpu_id) ORDER BY 3"
    ) == [
        ("GPU-a", ["cuda:0", "cuda:1"], [0, 1], 200),
        (None, ["cuda:0"], [2], 100),
        (None, ["cuda:0"], [3], 100),
    ]


def test_a_process_that_has_ended_no_longer_fills_the_gpu(run, opened):
    first, second = run.process(rank=0), run.process(rank=1)
    first.alloc(100)
    first.end()
    second.alloc(150)
    sql = opened(run.write())
    assert sql("SELECT allocated_bytes FROM gpu_peaks") == [(150,)]
    assert sql("SELECT rank FROM holders WHERE moment = 'gpu_peak'") == [(1,)]


@pytest.mark.parametrize(
    ("ranks", "use", "stray"),
    [
        (2, "nothing", True),
        (2, "checkpoint", True),
        (2, "training", False),
        (1, "nothing", True),
        (1, "checkpoint", False),
    ],
)
def test_a_context_is_marked_stray_unless_its_gpu_is_in_real_use(run, opened, ranks, use, stray):
    process = run.process(rank=ranks - 1, world_size=ranks, gpus=TWO_GPUS)
    process.context(0, 300)
    process.context(1, 300)
    process.alloc(1, device=1), process.alloc(1, device=1)
    if use != "nothing":
        block = process.alloc(10**9, device=0)
        if use == "training":
            process.label(block, "gradient")
    contexts = opened(run.write())("SELECT device, stray, own_device FROM contexts")
    assert contexts == [("cuda:0", stray, "cuda:1"), ("cuda:1", False, "cuda:1")]


def test_collectives_decide_the_own_gpu_but_a_barrier_does_not(run, opened):
    process = run.process(rank=1, world_size=2, gpus=TWO_GPUS)
    process.alloc(1, device=0)
    for call_id, (op, device) in enumerate([("barrier", 0), ("barrier", 0), ("all_reduce", 1)]):
        process.row("collectives", call_id=call_id, op=op, device=device)
    assert opened(run.write())("SELECT device FROM devices WHERE own") == [("cuda:1",)]


def test_segments_show_their_free_space_at_an_oom_and_at_the_end(run, opened):
    process = run.process()
    process.segment(1000, address=0)
    process.alloc(100, address=300)
    process.free(process.alloc(200, address=700), deferred=True)
    pieces = [process.segment(100, address=5000 + 100 * n, expandable=True) for n in range(3)]
    process.roll()
    process.oom(400)
    process.release(pieces[1])
    columns = "moment, address, bytes, allocated_bytes, deferred_bytes, free_bytes, largest_free_bytes"
    assert opened(run.write())(f"SELECT {columns} FROM segments ORDER BY moment DESC, address") == [
        ("oom", 0, 1000, 100, 200, 700, 300),
        ("oom", 5000, 300, 0, 0, 300, 300),
        ("end", 0, 1000, 100, 200, 700, 300),
        ("end", 5000, 100, 0, 0, 100, 100),
        ("end", 5200, 100, 0, 0, 100, 100),
    ]


def test_an_oom_in_a_gap_keeps_its_live_blocks_and_segments(run, opened):
    process = run.process()
    process.alloc(1)
    with process.gap():
        segment = process.segment(1000, address=0)
        block = process.alloc(600, process.site(), address=0)
        process.oom(500)
        process.free(block), process.release(segment)
    sql = opened(run.write())
    assert sql("SELECT bytes, exact FROM holders WHERE moment = 'oom' ORDER BY ALL") == [(1, True), (600, True)]
    assert sql("SELECT moment, free_bytes FROM segments") == [("oom", 400)]


def test_a_collective_has_its_members_its_global_peer_and_its_outcome(run, opened):
    process = run.process(rank=6)
    process.row("groups", group_name="1", backend="gloo", ranks=[4, 6])
    for call_id in range(2):
        process.row("collectives", call_id=call_id, group_name="1", seq=call_id, op="broadcast", peer=0, device=-1)
    process.row("collective_ends", call_id=0, outcome="completed")
    assert opened(run.write())("SELECT seq, members, peer, device, outcome FROM collectives ORDER BY seq") == [
        (0, [4, 6], 4, "cpu", "completed"),
        (1, [4, 6], 4, "cpu", None),
    ]


def test_a_stackless_block_goes_to_a_caller_only_when_there_is_just_one(run, opened):
    first, second, worker = (run.process(rank=rank) for rank in range(3))
    received = worker.site(file=None)

    def request(caller, line):
        call = {"request_id": 1, "caller_rank": caller.facts["rank"], "side": "caller"}
        caller.row("rpc_calls", **call, callee_rank=2, kind="rpc_sync", site_id=caller.site(line=line))
        return lambda: caller.row("rpc_ends", **call, outcome="completed")

    worker.alloc(1, received)
    end_first = request(first, 10)
    run.advance(1000 * MS)
    worker.alloc(2, received)
    worker.alloc(3, worker.site())
    worker.row("rpc_calls", request_id=1, caller_rank=0, side="callee", callee_rank=2)
    end_second = request(second, 20)
    worker.alloc(4, received)
    worker.alloc(5, worker.site(caller_rank=1, caller_file="train.py", caller_line=20))
    end_first(), end_second()
    sql = opened(run.write())
    assert sql("SELECT caller_rank, caller_line, caller_exact FROM allocations ORDER BY bytes") == [
        (None, None, None), (0, 10, False), (None, None, None), (None, None, None), (1, 20, True),
    ]  # fmt: skip
    assert sql("SELECT caller_rank, line, served_ns IS NOT NULL FROM rpc_calls") == [(0, 10, True), (1, 20, False)]


def test_loader_workers_are_processes_of_their_parent(run, opened):
    process = run.process()
    process.row("host_samples", pid=process.pid, role="self", rss_bytes=10)
    for rss_bytes in (20, 30):
        process.row("host_samples", pid=77, role="loader_worker", rss_bytes=rss_bytes)
    sql = opened(run.write())
    assert sql("SELECT process_id, role, rank, parent_process_id FROM processes") == [
        (0, "rank", 0, None),
        (1, "loader_worker", None, 0),
    ]
    assert sql("SELECT process_id, parent_rank, rss_bytes FROM host_memory ORDER BY ts_ns") == [
        (0, None, 10),
        (1, 0, 20),
        (1, 0, 30),
    ]


def test_what_an_import_lacks_is_null(run, opened):
    process = run.process(mode="imported", gpus=[], missing={"steps": "a snapshot has none"})
    process.steps = -1
    process.alloc(512, process.site(phase="forward"), requested_bytes=-1)
    sql = opened(run.write())
    assert sql("SELECT step, requested_bytes, gpu_uuid, category FROM allocations") == [(None, None, None, "unknown")]
    assert "steps (a snapshot has none)" in sql.notes


def test_a_free_at_the_very_time_of_a_shared_peak_comes_after_it_in_a_later_process(run, opened):
    first, second = (run.process(rank=rank) for rank in range(2))
    block = second.alloc(50)
    first.alloc(100)
    run.tick = 0
    second.free(block)
    sql = opened(run.write())
    assert sql("SELECT allocated_bytes FROM gpu_peaks") == [(150,)]
    assert sql("SELECT rank, bytes FROM holders WHERE moment = 'gpu_peak' ORDER BY rank") == [(0, 100), (1, 50)]


def test_library_file_is_never_torch_and_is_the_same_for_a_call_site_and_its_blocks(run, opened):
    process = run.process()
    linear = (TORCH + "nn/modules/linear.py", 1, "Linear.forward")
    llama = ("/env/site-packages/transformers/llama.py", 2, "MLP.forward")
    process.alloc(1, process.site(library=[linear, llama]))
    process.alloc(2, process.site(library=[linear]))
    sql = opened(run.write())
    libraries = sql("SELECT library_file, library_line, library_function FROM sites ORDER BY site_id")
    assert libraries == [llama, (None, None, None)]
    assert sql("SELECT DISTINCT innermost_file, innermost_line, innermost_function FROM sites") == [linear]
    assert sql("SELECT library_file, library_line FROM allocations ORDER BY bytes") == [llama[:2], (None, None)]
