"""Run real jobs under the recorder, each once per test session.

A job that asks for GPUs gets real ones if the machine has enough, and simulated ones otherwise.
"""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "tests" / "jobs"
SAMPLES = ROOT / "samples"
SIMULATOR = "memtrace_simulator"
STARTUP = Path(__file__).with_name("startup")
FORK_SERVERS = "MEMTRACE_TEST_FORK_SERVERS"  # the variable that names their directory
BUILD_VARIABLES = ("CXX", "TORCH_MEMTRACE_CACHE", "XDG_CACHE_HOME", "HOME")
MIB = 1 << 20
TORCH_NAMES_POOLS = not importlib.metadata.version("torch").startswith("2.7.")


@dataclass(frozen=True)
class Job:
    directory: Path  # the job's working directory
    returncode: int
    stdout: str
    stderr: str
    simulated: bool

    @property
    def trace(self):
        return self.directory / "memtrace-runs"

    @property
    def runs(self):
        return list(filter(Path.is_dir, self.trace.iterdir()))

    @property
    def truth(self):
        """What the job's processes said of themselves, each with print("TRUTH", json.dumps(...))."""
        decode = json.JSONDecoder().raw_decode
        return [decode(part)[0] for part in self.stdout.split("TRUTH ")[1:]]

    @property
    def simulator_log(self):
        return [json.loads(line) for line in (self.directory / "simgpu.log").read_text().splitlines()]


def unavailable(reason):
    """Skip on a developer's machine; in CI, where everything must run, fail."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def line_of(script, text):
    """The number of the only line of `script` that contains `text`."""
    (number,) = [n for n, line in enumerate(Path(script).read_text().splitlines(), 1) if text in line]
    return number


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@functools.cache
def real_gpus():
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return 0


def on_gpus(gpus, directory, simulator=None):
    """The command prefix that provides `gpus` GPUs. Giving `simulator` options, even none, forces simulation."""
    if not gpus:
        return ["env", "CUDA_VISIBLE_DEVICES="]
    if simulator is None and real_gpus() >= gpus:
        return ["env", "CUDA_VISIBLE_DEVICES=" + ",".join(map(str, range(gpus)))]
    if not Path(importlib.util.find_spec("torch").origin).with_name("lib").joinpath("libc10_cuda.so").exists():
        unavailable("the simulator needs a CUDA build of torch")
    options = [str(option) for option in simulator or ()]
    log = str(directory / "simgpu.log")
    return [sys.executable, "-m", SIMULATOR, "--gpus", str(gpus), "--log", log, *options, "--"]


def torchrun(ranks, *options):
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks), *address, *options]


def environment(**overrides):
    """A traced job's environment. An override of None removes the variable."""
    inherited = {k: v for k, v in os.environ.items() if "TORCH_MEMTRACE" not in k or k == "TORCH_MEMTRACE_CACHE"}
    ours = {
        "TORCH_MEMTRACE": "1",
        "TORCH_MEMTRACE_EXPLAIN": "0",  # seconds for each job that dies of an OOM
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "TP_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    return {key: str(value) for key, value in (inherited | ours | overrides).items() if value is not None}


def end(process):
    """Kill a process that a test started, and its descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


def writers_under(directory):
    """The processes that write the traces of jobs started in `directory`."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        with contextlib.suppress(psutil.Error):
            is_writer = "memtrace-writer" in (process.info["cmdline"] or ())
            if is_writer and process.environ().get("MEMTRACE_TEST_JOB") == str(directory):
                found.append(process)
    return found


def wait_for_writers(directory):
    deadline = time.monotonic() + 60
    while writers_under(directory):
        assert time.monotonic() < deadline, "a writer outlived its job"
        time.sleep(0.02)


def _with_startup(path):
    return os.pathsep.join(filter(None, [str(STARTUP), path]))


def _can_fork(script, ranks, env):
    """Not jobs that look for harm, nor those with variables that Python, torch or the C library reads as it loads."""
    is_plain = not any(name.startswith(("PYTHON", "PYTORCH", "LD_", "MALLOC_", "OMP_")) for name in env or ())
    is_script = Path(script).is_file() and Path(script).parent.name != "harm"
    return FORK_SERVERS in os.environ and not ranks and is_plain and is_script


def start(directory, script, *arguments, gpus=0, ranks=None, simulator=None, env=None, launcher=(), fresh=True):
    """Start a job in `directory`, under torchrun if `ranks` is given. Its output goes to files there.

    Unless it must be a `fresh` interpreter, it may be forked from one that has imported torch. A fork shares its
    pages, has used no CPU time and collects garbage at other times, so a job that depends on those needs `fresh`.
    """
    directory.mkdir(parents=True, exist_ok=True)
    python = torchrun(ranks, *launcher) if ranks else [sys.executable]
    if not fresh and _can_fork(script, ranks, env):
        python = [sys.executable, "-S", str(STARTUP / "fork_server.py"), os.environ[FORK_SERVERS]]
    # The jobs that look for harm start and end exactly as a user's would.
    startup = {} if Path(script).parent.name == "harm" else {"PYTHONPATH": _with_startup(os.environ.get("PYTHONPATH"))}
    env = {"MEMTRACE_TEST_JOB": directory, **startup, **(env or {})}
    # These are for the probe. The simulator has its usual compiler and cache.
    building = [f"{name}={env.pop(name)}" for name in BUILD_VARIABLES if gpus and env.get(name) is not None]
    command = [*on_gpus(gpus, directory, simulator), "env", *building, *python, str(script), *map(str, arguments)]
    with open(directory / "stdout", "w") as stdout, open(directory / "stderr", "w") as stderr:
        return subprocess.Popen(command, cwd=directory, env=environment(**env), stdout=stdout, stderr=stderr)


def run(directory, script, *arguments, timeout=400, check=True, fresh=False, **options):
    """Run a job to its end. With `check`, it must succeed."""
    process = start(directory, script, *arguments, fresh=fresh, **options)
    try:
        process.wait(timeout)
    finally:
        if process.returncode is None:
            end(process)
    wait_for_writers(directory)
    job = _finished(directory, process.returncode, SIMULATOR in process.args)
    assert job.returncode == 0 or not check, job.stderr[-4000:]
    return job


def _finished(directory, returncode, simulated):
    output = [(directory / name).read_text(errors="replace") for name in ("stdout", "stderr")]
    return Job(directory, returncode, *output, simulated)


def record_once(store, script, *arguments, **options):
    """As `run`, but a job that any pytest worker has already run under `store` is not run again."""
    key = repr((str(script), arguments, sorted(options.items()))).encode() + Path(script).read_bytes()
    directory = store / f"{Path(script).stem}-{hashlib.sha256(key).hexdigest()[:10]}"
    store.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = directory / "done.json"
        if not done.exists():
            shutil.rmtree(directory, ignore_errors=True)
            job = run(directory, script, *arguments, **options)
            done.write_text(json.dumps([job.returncode, job.simulated]))
        return _finished(directory, *json.loads(done.read_text()))


def memtrace(*arguments, env=None, **options):
    """Run the installed command."""
    command = [str(Path(sys.executable).with_name("memtrace")), *map(str, arguments)]
    variables = environment(**{"TORCH_MEMTRACE": None, "COLUMNS": "160"} | (env or {}))
    return subprocess.run(command, capture_output=True, text=True, env=variables, timeout=300, **options)
