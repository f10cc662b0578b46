"""Jobs that would notice a recorder: through a tracer, their threads, their descriptors, a signal or their memory."""

import gc
import weakref

import pytest

from support import jobs
from support.traces import memtrace_lines, values
from torch_memtrace.common.guarding import ignoring

HARM = jobs.JOBS / "harm"
OFF = {"TORCH_MEMTRACE": None}
NO_COMPILER = {"CXX": "no-such-compiler", "TORCH_MEMTRACE_CACHE": "empty-cache"}
SYMBOLIC = "['symbolic', 'symbolic']"
SUMS = "imported\n[0, 4096, 8192, 12288]\n"


def is_quiet_and_native(job):
    has_only_the_last_line = len(memtrace_lines(job)) == 1 and "Traceback" not in job.stderr
    return has_only_the_last_line and values(job, "SELECT DISTINCT mode, missing FROM trace_health") == [("native", [])]


@pytest.mark.parametrize(
    "command, expected",
    [
        ("jit_trace.py", "nodes: ['aten::linear', 'aten::relu', 'aten::linear']\nsame output: True\n"),
        ("symbolic_shapes.py", f"parameters_1 {SYMBOLIC}\nparameters_2 ['symbolic']\nbatch_1 {SYMBOLIC}\n"),
        ("gevent_patched.py", SUMS),
        ("gevent_patched.py torch-first", SUMS),
        ("join_all_threads.py", "joining\ndone [(0, 0), (1, 4096), (2, 8192)]\n"),
        ("finalizer_thread.py", "finalizers on other threads: []\nerrors on closing: []\n"),
        ("process_one.py", "True\n" * 4),
        ("signal_exception.py", "stopped by the alarm\n"),
        ("signal_exception.py interrupt", "stopped by the alarm\n"),
        pytest.param("interruptions.py", "True\n" * 4, marks=pytest.mark.core),
    ],
    ids=lambda value: value if ".py" in value else "",
)
def test_the_job_prints_what_it_would_unrecorded(record, command, expected):
    script, *arguments = command.split()
    job = record(HARM / script, *arguments, timeout=120)
    assert job.stdout == expected
    assert is_quiet_and_native(job), job.stderr


@pytest.mark.parametrize("mode", [{"TORCH_MEMTRACE_SHAPES": "1"}, NO_COMPILER], ids=["native", "fallback"])
def test_no_tracer_mode_or_subclass_sees_a_hook(record, mode):
    traced, plain = (record(HARM / "tracers.py", env=env) for env in (mode, OFF))
    assert traced.stdout == plain.stdout
    assert [int(line.split()[1]) > 0 for line in plain.stdout.splitlines()] == [True] * 6
    assert "cannot record" not in traced.stderr


@pytest.mark.core
def test_there_is_no_thread_child_descriptor_or_signal_handler_to_see(record):
    traced, plain = (record(HARM / "surroundings.py", env=env) for env in ({}, OFF))
    assert traced.stdout == plain.stdout
    assert "threads 1 1 1" in plain.stdout and "no children" in plain.stdout
    assert is_quiet_and_native(traced)


@pytest.mark.parametrize("script", ["finalizer_thread.py", "gevent_patched.py", "join_all_threads.py"])
def test_the_fallbacks_timer_is_as_invisible(tmp_path, record, script):
    on_gpu = tmp_path / script
    on_gpu.write_text((HARM / script).read_text().replace("\nimport torch\n", "\nimport torch\ntorch.ones(1).cuda()\n"))
    on_gpu.write_text(on_gpu.read_text().replace("\nimport gevent\n", "\nimport gevent\ntorch.ones(1).cuda()\n"))
    job = jobs.run(tmp_path, on_gpu, gpus=1, env=NO_COMPILER, timeout=120)
    assert job.stdout == record(HARM / script, timeout=120).stdout
    assert values(job, "SELECT requested_bytes FROM allocations") == [4] and "Traceback" not in job.stderr


def test_files_that_take_over_closed_descriptors_get_none_of_our_bytes(record):
    job = record(HARM / "closed_descriptors.py")
    assert [file.read_bytes() for file in job.directory.glob("shard-*")] == [b"the job's own data\n"] * 24
    assert values(job, "SELECT count(*) FROM allocations WHERE bytes = 4321") == [1]


def test_deep_recursion_costs_little_and_keeps_both_ends_of_the_stack(record):
    script = HARM / "deep_recursion.py"
    job = record(script)
    assert job.stdout.endswith("grew by less than 64 MiB: True\n")
    deepest = """SELECT list(line ORDER BY depth), count(*) FILTER (file = '<frames omitted>')
                 FROM (SELECT site_id, unnest(stack) AS frame_id, generate_subscripts(stack, 1) AS depth
                       FROM _raw_sites WHERE op = 'aten::mul')
                 JOIN _raw_frames USING (frame_id) GROUP BY site_id ORDER BY count(*) DESC LIMIT 1"""
    ((lines, omissions),) = values(job, deepest)
    assert (lines[0], lines[-1]) == (jobs.line_of(script, "# innermost"), jobs.line_of(script, "# outermost"))
    assert (len(lines), omissions) == (257, 1)


@pytest.mark.core
def test_a_region_follows_its_task(record):
    found = values(record(HARM / "tasks.py"), "SELECT DISTINCT bytes, region FROM allocations")
    assert dict(found) == {
        1000: "server/a", 1001: "server/a", 1002: "server",
        2000: "server/b", 2001: "server/b", 2002: "server",
        3000: None,
    }  # fmt: skip


@pytest.mark.core
def test_heap_scans_do_not_race_with_threads_inside_ops_and_backward_passes(record):
    job = record(HARM / "census_threads.py", 40, env={"PYTHONMALLOC": "debug", "MALLOC_PERTURB_": 165})
    assert job.stdout == "done\n"
    assert values(job, "SELECT count(DISTINCT census_id) FROM keepers WHERE path LIKE 'box[*]%'")[0] >= 40


@pytest.mark.parametrize("children", [2, pytest.param(200, marks=pytest.mark.soak)])
def test_threads_that_train_survive_the_automatic_heap_scans(record, children):
    job = record(HARM / "census_trials.py", children, timeout=1800)
    assert job.stdout == "0\n" * children
    assert values(job, "SELECT count(DISTINCT process_id) FROM keepers WHERE reason = 'growth'") == [children]


def test_a_heap_scan_copies_no_inherited_heap_and_gets_through_a_large_cache(record):
    job = record(HARM / "census_large_heap.py")
    (truth,) = job.truth
    assert truth["touched"] < truth["heap"] / 4
    kept = (
        "SELECT pid = $pid, container_length, complete FROM keepers JOIN processes USING (process_id) WHERE bytes > 4e6"
    )
    assert set(values(job, kept, pid=truth["worker"])) == {(True, None, True), (False, 50_000, True)}


def test_a_closed_pipe_does_not_change_the_exit_status(record):
    assert record(HARM / "closed_pipe.py").stdout == "1000.0\n"


@pytest.mark.core
def test_an_error_that_the_recorder_ignores_leaves_no_cycle_to_keep_the_jobs_frames():
    def hook():
        with ignoring(KeyError):
            raise KeyError("absent")

    def job():
        variable = set()
        hook()
        return weakref.ref(variable)

    gc.disable()
    try:
        assert job()() is None
    finally:
        gc.enable()
