"""Real schedulers and launchers, on loopback. `make clusters` runs these; docs/large-runs.md says what they need."""

import re
import shutil
import subprocess
import sys

import pytest

import memtrace_analysis
from memtrace_analysis.readers.runs import list_runs
from support import diagnoses, jobs

pytestmark = pytest.mark.clusters
SCRIPT = jobs.JOBS / "clusters_training.py"
WITH_SLURM = jobs.ROOT / "tests" / "support" / "with-slurm"
RESTRICTED = WITH_SLURM.with_name("restricted.py")
DOCS = (jobs.ROOT / "docs" / "large-runs.md").read_text()


def launch(directory, *command, **variables):
    env = jobs.environment(MEMTRACE_TEST_JOB=directory, CUDA_VISIBLE_DEVICES="", **variables)
    done = subprocess.run(list(map(str, command)), cwd=directory, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    jobs.wait_for_writers(directory)
    return done.stdout


def ranks_and_notes(path):
    with memtrace_analysis.open(path) as trace:
        result = trace.sql("SELECT rank FROM processes WHERE rank IS NOT NULL AND exit_state = 'clean' ORDER BY 1")
    return result.rows["rank"].to_pylist(), " ".join(result.notes)


def needs(program):
    if not shutil.which(program):
        jobs.unavailable(f"{program} is not installed")


@pytest.fixture(scope="module")
def allocation(tmp_path_factory):
    """One batch script, whose lines each record into a directory of their own."""
    needs("slurmd")
    directory, python = tmp_path_factory.mktemp("slurm"), sys.executable
    nodes = f"--nnodes 2 --nproc-per-node 2 --node-rank $SLURM_NODEID --master-port {jobs.free_port()}"
    master = "--master-addr $([ $SLURM_NODEID = 0 ] && echo localhost || echo 127.0.0.1)"
    (directory / "batch.sh").write_text(f"""#!/bin/bash -e
#SBATCH --nodes=2 --ntasks=4
TORCH_MEMTRACE_DIR=plain {python} {SCRIPT} alone
TORCH_MEMTRACE_DIR=tasks srun {python} {SCRIPT}
TORCH_MEMTRACE_DIR=torchrun srun --ntasks 2 bash -c '{python} -m torch.distributed.run {nodes} {master} {SCRIPT}'
""")
    launch(directory, WITH_SLURM, "sbatch", "--wait", "batch.sh")
    return directory


def test_a_plain_python_in_a_batch_script_is_a_whole_job(allocation):
    assert ranks_and_notes(allocation / "plain") == ([0], "")


def test_the_tasks_of_srun_are_one_run(allocation):
    assert ranks_and_notes(allocation / "tasks") == ([0, 1, 2, 3], "")


def test_a_torchrun_on_each_node_is_one_run_however_each_spells_the_master(allocation):
    ranks, notes = ranks_and_notes(allocation / "torchrun")
    assert ranks == [0, 1, 2, 3] and "lacks" not in notes


def test_the_recipe_for_dask_on_slurm_reads_a_trace(allocation):
    (recipe,) = re.findall(r"```python\n(.*?SLURMCluster.*?)```", DOCS, re.DOTALL)
    recipe = recipe.replace("/scratch/me/memtrace-runs", "tasks").replace("cores=8", 'cores=1, interface="lo"')
    (allocation / "recipe.py").write_text(recipe.replace("jobs=4", "jobs=2"))
    variables = {"TORCH_MEMTRACE": None, "TORCH_MEMTRACE_CACHE": allocation / "cache"}
    assert launch(allocation, WITH_SLURM, sys.executable, "recipe.py", **variables).startswith("[")
    assert any("Registered to" in log.read_text() for log in allocation.glob("slurm-*.out"))


def test_accelerate_launch_is_one_run(tmp_path):
    options = (
        "--multi_gpu",
        "--num_processes",
        2,
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        jobs.free_port(),
    )
    launch(tmp_path, "accelerate", "launch", *options, SCRIPT)
    assert ranks_and_notes(tmp_path / "memtrace-runs") == ([0, 1], "")


def test_deepspeed_carries_the_settings_to_other_nodes(tmp_path):
    """pdsh reaches each node through a stand-in for ssh, which like the real one passes no variables."""
    needs("pdsh")
    (tmp_path / "hosts").write_text("one slots=1\ntwo slots=1\n")
    ssh = tmp_path / "bin" / "ssh"
    ssh.parent.mkdir()
    kept = "PATH=$PATH HOME=$HOME GLOO_SOCKET_IFNAME=lo MEMTRACE_TEST_JOB=$MEMTRACE_TEST_JOB"
    skip_to_host = "until [[ $1 =~ ^(one|two)$ ]]; do shift; done"
    ssh.write_text(f'#!/bin/bash\n{skip_to_host}\nshift\nexec env -i {kept} bash -c "$*"\n')
    ssh.chmod(0o755)
    options = "--hostfile", "hosts", "--no_ssh_check", "--master_addr", "127.0.0.1", "--master_port", jobs.free_port()
    path = f"{ssh.parent}:{jobs.environment()['PATH']}"
    launch(tmp_path, "deepspeed", *options, SCRIPT, PATH=path, TORCH_MEMTRACE_DIR="my runs")
    assert ranks_and_notes(tmp_path / "my runs") == ([0, 1], "")


@pytest.mark.parametrize(
    ("kernel", "driver"),
    [((), ()), ((), ("torch", "shutdown")), ((RESTRICTED,), ("torch",))],
    ids=["a driver without torch", "a driver with torch", "an old kernel"],
)
def test_a_ray_job_is_one_run_and_the_end_of_its_actors_is_no_failure(tmp_path, kernel, driver):
    """In a network namespace of its own, since Ray listens on every interface."""
    script = jobs.JOBS / "clusters_ray.py"
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    launch(tmp_path, *isolated, sys.executable, *kernel, script, *driver, RAY_USAGE_STATS_ENABLED=0)
    (run,) = list_runs(tmp_path / "memtrace-runs")
    assert len(run.processes) == 3 + bool(driver)
    (leak,) = [
        finding for finding in diagnoses.diagnosed(tmp_path / "memtrace-runs").findings if finding.severity != "info"
    ]
    assert (leak.kind, leak.line) == ("leak", jobs.line_of(script, "output = model("))
    assert jobs.memtrace("check", "--max-peak", "1GiB", cwd=tmp_path).returncode == 0
