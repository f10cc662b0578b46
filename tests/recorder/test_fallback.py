"""Recording without the probe, and under allocators that report nothing."""

import json
import subprocess

import pytest

from support import jobs
from support.traces import memtrace_lines, values

HERE = jobs.JOBS / "recorder"
SMALL = HERE / "small.py"
NO_COMPILER = {"CXX": "no-such-compiler", "TORCH_MEMTRACE_CACHE": "empty-cache"}
PEAKS = "SELECT peak_allocated_bytes, peak_reserved_bytes FROM peaks WHERE rank = $rank AND device = $device"


@pytest.mark.core
def test_with_no_compiler_top_allocations_still_has_lines(record):
    job = record(HERE / "ddp.py", "intrude", gpus=2, ranks=2, env=NO_COMPILER)
    notice, _ = memtrace_lines(job)
    assert "fallback mode" in notice and "CXX" in notice
    answer = jobs.memtrace("query", "top allocations on cuda:0", "--format", "json", cwd=job.directory)
    first = json.loads(answer.stdout)["rows"][0]
    assert (first["rank"], first["bytes"], first["line"]) == (
        1,
        200 * jobs.MIB,
        jobs.line_of(HERE / "ddp.py", "# intrudes"),
    )
    for truth in job.truth:
        for device, figures in truth["allocator"].items():
            expected = (figures["peak_allocated_bytes"], figures["peak_reserved_bytes"])
            assert values(job, PEAKS, rank=truth["rank"], device=device) == [expected]
    assert values(job, "SELECT rank, device FROM contexts WHERE stray") == [(1, "cuda:0")]


def test_fallback_mode_has_the_native_modes_steps_and_collectives(record):
    native, fallback = (
        record(HERE / "ddp.py", "intrude", gpus=2, ranks=2, **more) for more in ({}, {"env": NO_COMPILER})
    )
    for query in (
        "SELECT rank, seq, op, bytes, step FROM collectives ORDER BY ALL",
        """SELECT rank, sum(bytes) FROM allocations
           WHERE category = 'optimizer_state' AND device <> 'cpu' GROUP BY 1 ORDER BY 1""",
        "SELECT max(step) FROM allocations WHERE device <> 'cpu'",
    ):
        assert values(fallback, query) == values(native, query)


def test_fallback_mode_follows_a_random_workload(record):
    job = record(HERE / "random_blocks.py", 4, gpus=1, env=NO_COMPILER)
    truth = job.truth[0]["allocator"]["cuda:0"]
    live = values(job, "SELECT address, bytes, requested_bytes FROM allocations WHERE end_state = 'live' ORDER BY 1")
    assert live == list(map(tuple, truth["live"]))
    assert values(job, "SELECT count(*) FROM ooms") == [truth["ooms"]]


def test_when_the_history_overflows_the_loss_is_counted_and_the_end_is_right(tmp_path):
    script = tmp_path / "burst.py"
    script.write_text(
        "import sys, time, torch\n"
        "old = torch.empty(1000, dtype=torch.uint8, device='cuda')\n"
        "for _ in range(60): time.sleep(0.01)\n"
        "sys.setswitchinterval(100)\n"
        "for _ in range(30_000): torch.UntypedStorage(8, device='cuda')\n"
        "new = torch.empty(2000, dtype=torch.uint8, device='cuda')\n"
    )
    job = jobs.run(tmp_path, script, gpus=1, env=NO_COMPILER)
    assert values(job, "SELECT dropped_events FROM trace_health")[0] > 20_000
    assert values(job, "SELECT requested_bytes, line FROM allocations WHERE end_state = 'live' ORDER BY 1") == [
        (1000, 2),
        (2000, 6),
    ]


def test_fallback_mode_steps_aside_for_the_users_own_history(record):
    job = record(SMALL, "history", gpus=1, env=NO_COMPILER)
    assert job.truth[0]["history"] == ["alloc"]
    assert any("_record_memory_history" in note for note in values(job, "SELECT unnest(missing) FROM trace_health"))
    assert values(job, "SELECT line FROM allocations WHERE requested_bytes = 300 * 500 * 4") == [
        jobs.line_of(SMALL, "# product")
    ]


PLUGGABLE = """
#include <dlfcn.h>
#include <stddef.h>
void* take(size_t size) { void* p; ((int (*)(void**, size_t))dlsym(RTLD_DEFAULT, "cudaMalloc"))(&p, size); return p; }
void give(void* p) { ((int (*)(void*))dlsym(RTLD_DEFAULT, "cudaFree"))(p); }
"""


@pytest.mark.parametrize(
    "name, variables",
    [
        ("cudaMallocAsync", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
        ("pluggable", {}),
    ],
)
def test_under_an_allocator_that_reports_nothing_the_rest_is_recorded(tmp_path, name, variables):
    build = ["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "plug.so"]
    subprocess.run(build, input=PLUGGABLE, text=True, check=True)
    job = jobs.run(tmp_path, SMALL, name, gpus=1, env=variables)
    assert name in memtrace_lines(job)[0]
    assert any(name in note for note in values(job, "SELECT unnest(missing) FROM trace_health"))
    assert values(job, "SELECT device FROM allocations WHERE bytes = 1234") == ["cpu"]
    assert values(job, "SELECT device FROM contexts") == ["cuda:0"]
    assert values(job, "FROM peaks WHERE device = 'cuda:0' AND peak_allocated_bytes IS NOT NULL") == []
