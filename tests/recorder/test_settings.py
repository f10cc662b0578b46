"""The variables, and the small parsers of the recorder."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import jobs
from support.traces import memtrace_lines, values
from torch_memtrace.environment import identity, launch, settings
from torch_memtrace.environment.cgroup import Cgroup

SMALL = jobs.JOBS / "recorder" / "small.py"


def test_ranks_and_shapes_choose_what_is_recorded(record):
    job = record(SMALL, ranks=2, gpus=1, env={"TORCH_MEMTRACE_RANKS": "1,8-15", "TORCH_MEMTRACE_SHAPES": "on"})
    query = "SELECT rank, shapes FROM allocations JOIN sites USING (process_id, site_id) WHERE requested_bytes = 600000"
    assert values(job, query) == [(1, "float32[300, 1], float16[1, 500]")]
    assert values(job, "SELECT DISTINCT rank FROM allocations") == [1]
    assert values(job, "SELECT rank FROM contexts ORDER BY rank") == [0, 1]


def test_a_bad_value_gets_one_message_for_the_whole_job_and_the_default(record):
    job = record(SMALL, ranks=2, env={"TORCH_MEMTRACE_MAX_SIZE": "lots"})
    notice, _ = memtrace_lines(job)
    assert "TORCH_MEMTRACE_MAX_SIZE='lots'" in notice and "512MiB" in notice
    assert values(job, "SELECT count(*) FROM allocations WHERE bytes = 1234") == [2]


def test_a_switch_that_is_neither_on_nor_off_says_so_and_records_nothing(record):
    job = record(SMALL, env={"TORCH_MEMTRACE": "maybe"})
    (notice,) = memtrace_lines(job)
    assert "'maybe'" in notice and not job.trace.exists()


def test_tasks_of_one_slurm_step_are_one_run_in_a_directory_with_any_name(tmp_path):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "MASTER_PORT": None}
    directory = tmp_path / 'it\'s "ここ" [*]'
    step["TORCH_MEMTRACE_DIR"] = directory
    tasks = [
        jobs.start(tmp_path / str(n), SMALL, "linger", env=step | {"SLURM_PROCID": n, "SLURM_LOCALID": n})
        for n in (0, 1)
    ]
    assert [task.wait(200) for task in tasks] == [0, 0]
    assert values(directory, "SELECT rank, local_rank, world_size FROM processes ORDER BY 1") == [(0, 0, 2), (1, 1, 2)]
    assert len(list(filter(Path.is_dir, directory.iterdir()))) == 1


@pytest.mark.parametrize(
    ("more", "place"),
    [
        ({}, (None, None)),
        ({"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "40123"}, (None, None)),
        ({"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}, (None, None)),
        ({"SLURM_STEP_ID": "1", "SLURM_STEP_NUM_TASKS": "4"}, (0, 4)),
    ],
    ids=["batch script", "srun --pty", "srun -n 1", "srun -n 4"],
)
def test_only_a_task_of_srun_is_a_rank(monkeypatch, more, place):
    allocation = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    monkeypatch.setattr(os, "environ", allocation | more)
    found = identity.place_in_job()
    assert (found.get("rank"), found.get("world_size")) == place


def test_a_launch_is_not_inherited_from_another_node(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(launch, "_begun_by", None)
    begun = launch.join_or_begin("runs", None)
    assert launch.parent_launch() == begun
    os.environ = {name: value.replace(begun.system, "another boot") for name, value in os.environ.items()}  # noqa: B003
    assert launch.parent_launch() is None


@given(st.integers(5, 4000), st.sampled_from([("MiB", 2**20), ("mb", 10**6), (" GB", 10**9), ("g", 10**9)]))
def test_sizes_parse(number, unit):
    assert settings.parse_max_size(f"{number}{unit[0]}") == number * unit[1]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 5)), min_size=1))
def test_rank_lists_parse(spans):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    expected = {rank for first, more in spans for rank in range(first, first + more + 1)}
    assert {rank for span in settings.parse_ranks(text) for rank in span} == expected


@pytest.mark.parametrize("text", ["", "3-1", "1,,2", "-1", "٣", "1MiB", "1e9", "nan"])
def test_nonsense_is_neither_a_size_nor_ranks(text):
    for parse in (settings.parse_max_size, settings.parse_ranks):
        with pytest.raises(ValueError, match=r"use|write|minimum"):
            parse(text)


@pytest.mark.parametrize(
    "membership, mount, files",
    [
        (
            "0::/job/step",
            "30 23 0:26 / {} rw - cgroup2 cgroup2 rw",
            {"job/memory.max": "900", "job/memory.current": "850", "job/memory.events": "oom 9\noom_kill 2",
             "job/memory.stat": "active_file 7\ninactive_file 50",
             "job/step/memory.max": "max", "job/step/memory.events": "oom 0\noom_kill 0"},
        ),
        (
            "4:memory:/job/step/task_0",
            "31 23 0:27 / {} rw - cgroup cgroup rw,memory",
            {"job/memory.limit_in_bytes": "900", "job/memory.usage_in_bytes": "850",
             "job/memory.stat": "inactive_file 1\ntotal_inactive_file 50",
             "job/memory.oom_control": "oom_kill 0", "job/step/memory.limit_in_bytes": "900",
             "job/step/task_0/memory.oom_control": "oom_kill 0", "job/step/task_1/memory.oom_control": "oom_kill 2"},
        ),
        (
            "5:cpu:/other\n4:memory:/docker/abc\n0::/",
            "31 23 0:27 /docker/abc {} rw - cgroup cgroup rw,memory",
            {"memory.limit_in_bytes": "900", "memory.usage_in_bytes": "800",
             "memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2"},
        ),
    ],
    ids=["v2 under SLURM", "v1 under SLURM, where only the victim's counts", "v1 in a container"],
)  # fmt: skip
def test_a_cgroups_limit_and_kills_are_found(tmp_path, membership, mount, files):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "mountinfo").write_text(mount.format(tmp_path / "fs"))
    for name, content in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(content + "\n")
    cgroup = Cgroup.find(tmp_path)
    assert (cgroup.limit_and_use(), cgroup.oom_kills()) == ((900, 800), 2)
