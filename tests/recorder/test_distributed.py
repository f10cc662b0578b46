"""Collectives and RPC, against what the job says that it issued."""

import shutil

import pytest

import memtrace_analysis
from support import jobs
from support.traces import rows, values

COLLECTIVES = jobs.JOBS / "recorder" / "collectives.py"
RPC = jobs.JOBS / "recorder" / "remote_calls.py"


@pytest.fixture(params=["gloo", "nccl"])
def job(record, request):
    return record(COLLECTIVES, request.param, ranks=2, gpus=2 * (request.param == "nccl"))


@pytest.fixture
def rpc(record):
    return record(RPC, ranks=3)


@pytest.mark.core
def test_collectives_equal_what_the_job_issued(job):
    for truth in job.truth:
        query = "SELECT op, bytes, line FROM collectives WHERE rank = $rank AND step = 0 ORDER BY start_ns"
        assert values(job, query, rank=truth["rank"]) == list(map(tuple, truth["issued"]))
    assert len(job.truth) == 2


@pytest.mark.core
def test_counts_match_across_ranks_and_groups_have_their_members(job):
    counted = "SELECT seq, op FROM collectives WHERE rank = $rank AND members = [0, 1] AND seq IS NOT NULL ORDER BY seq"
    assert values(job, counted, rank=0) == values(job, counted, rank=1)
    assert values(job, "SELECT rank, members, seq FROM collectives WHERE bytes = 24 * 4") == [(1, [1], 0)]
    assert values(job, "SELECT op, seq, peer FROM collectives WHERE bytes = 21 * 4 ORDER BY rank") == [
        ("send", None, 1),
        ("recv", None, 0),
    ]


@pytest.mark.core
def test_object_ddp_and_fsdp_collectives_have_the_users_line(job):
    def during(step):
        return values(
            job, "SELECT op, line, bytes FROM collectives WHERE rank = 0 AND step = $step ORDER BY seq", step=step
        )

    assert [call[:2] for call in during(1)] == [("all_gather", jobs.line_of(COLLECTIVES, "# objects"))] * 2
    assert during(3) == [("all_reduce", jobs.line_of(COLLECTIVES, "# ddp"), 510 * 4)]
    line = jobs.line_of(COLLECTIVES, "# fsdp")
    assert set(during(4)) == {("all_gather", line, 256 * 4), ("reduce_scatter", line, 512 * 4)}


def test_a_collective_is_followed_until_it_has_completed(job):
    outcomes = values(job, "SELECT DISTINCT outcome FROM collectives WHERE op = 'all_reduce' AND end_ns >= start_ns")
    assert outcomes == ["completed"]


def test_an_allocation_inside_a_collective_names_it(record):
    job = record(COLLECTIVES, "nccl", ranks=2, gpus=2)
    found = values(
        job, "SELECT collective, category, requested_bytes FROM allocations WHERE rank = 0 AND collective IS NOT NULL"
    )
    assert ("all_gather", "communication", 2 * 15 * 4) in found  # a list is gathered into one flat buffer


@pytest.mark.core
@pytest.mark.parametrize(
    "size, marker",
    [
        (5001, "# sync"),
        (5002, "# async"),
        (5003, "# remote call"),
        (15009, "# proxy"),
        (3 * 191 * 4, "# remote module"),
    ],
)
def test_a_workers_allocation_names_the_calling_rank_and_line(rpc, size, marker):
    query = """SELECT caller_rank, caller_file, caller_line FROM allocations
               WHERE rank = 1 AND bytes = $size AND caller_exact"""
    assert values(rpc, query, size=size)[0] == (0, str(RPC), jobs.line_of(RPC, marker))


def test_distributed_backward_leads_back_to_the_callers_forward(rpc):
    query = (
        "SELECT DISTINCT caller_line, module FROM allocations WHERE rank = 1 AND phase = 'backward' AND op = 'aten::mm'"
    )
    assert values(rpc, query) == [(jobs.line_of(RPC, "# remote module"), "Stage")]


def test_a_builtin_call_is_linked_by_time_and_marked_so(rpc):
    query = (
        "SELECT caller_line, caller_exact FROM allocations WHERE rank = 1 AND op = 'aten::ones' AND bytes = 1251 * 4"
    )
    assert values(rpc, query) == [(jobs.line_of(RPC, "# builtin"), False)]


def test_every_kind_of_request_has_its_row(rpc):
    calls = {row["line"]: row for row in rows(rpc, "FROM rpc_calls WHERE caller_rank = 0 ORDER BY start_ns")}
    for marker, kind, function, outcome in [
        ("# sync", "rpc_sync", "make", "completed"),
        ("# async", "rpc_async", "make", "completed"),
        ("# fetches", "to_here", None, "completed"),
        ("# proxy", "rpc_sync", "repeat", "completed"),
        ("# builtin", "rpc_sync", "aten::ones", "completed"),
        ("# fails", "rpc_sync", "fail", "failed"),
        ("# distributed backward", "backward", None, "completed"),
    ]:
        call = calls[jobs.line_of(RPC, marker)]
        assert (call["kind"], call["function"], call["outcome"]) == (kind, function, outcome)
    assert calls[jobs.line_of(RPC, "# remote call")]["kind"] == "remote"
    assert calls[jobs.line_of(RPC, "# distributed step")]["callee_rank"] == 1


def test_traced_and_untraced_peers_work_together_and_the_missing_rank_is_reported(rpc):
    assert rpc.truth[0]["sizes"] == [5004, 5005]
    assert values(rpc, "SELECT caller_exact IS TRUE FROM allocations WHERE bytes = 5005") == [False]
    with memtrace_analysis.open(rpc.trace) as trace:
        answer = trace.sql("SELECT rpc_name FROM processes ORDER BY rank")
    assert answer.rows["rpc_name"].to_pylist() == ["driver", "traced"]
    assert any("ank 2" in note for note in answer.notes)


def test_two_nodes_that_wrote_to_different_directories_open_as_one_run(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import torch.distributed as d\nd.init_process_group('gloo')\nd.barrier()\nd.destroy_process_group()"
    )
    port = str(jobs.free_port())
    nodes = [
        jobs.start(
            tmp_path / f"node{node}",
            script,
            ranks=1,
            launcher=["--nnodes=2", f"--node-rank={node}", "--master-port", port],
        )
        for node in (0, 1)
    ]
    try:
        assert [node.wait(200) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            jobs.end(node) if node.returncode is None else None
    for node in (0, 1):
        shutil.copytree(tmp_path / f"node{node}" / "memtrace-runs", tmp_path / "together", dirs_exist_ok=True)
    assert values(tmp_path / "together", "SELECT rank, op FROM collectives ORDER BY rank") == [
        (0, "barrier"),
        (1, "barrier"),
    ]
    assert "ank 1" in jobs.memtrace("sql", "FROM processes", "--format", "json", cwd=tmp_path / "node0").stdout
