"""Time the commands on large synthetic traces, and measure their peak memory.

    python benchmarks/analysis.py [CASE ...] [--against COMMIT] [--directory DIR] [--rounds N]

Each command runs with an empty cache and then again with a full one. Figures are medians. With --against, that commit's
code takes turns with this one's, since a machine's speed drifts. The largest case also runs on a local Dask cluster.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import machine

TOP = ("query", "top allocations on cuda:0")
DIAGNOSE = ("diagnose",)
ROOT = Path(__file__).resolve().parents[1]
# name: (ranks, events, whether the ranks share a GPU, the commands)
CASES = {
    "tiny": (1, 4_000, False, [TOP, DIAGNOSE]),
    "600k": (2, 600_000, False, [TOP]),
    "6m": (2, 6_000_000, False, [TOP]),
    "6m-shared-gpu": (2, 6_000_000, True, [TOP]),
    "10m": (64, 10_000_000, False, [DIAGNOSE]),
    "100m": (64, 100_000_000, False, [DIAGNOSE, TOP]),
    "104-ranks": (104, 416_000, False, [DIAGNOSE]),
    "1024-ranks": (1024, 4_096_000, False, [DIAGNOSE]),
}
ON_DASK = "100m"


def path_of(code: Path) -> str:
    return ":".join(str(code / part) for part in ("analysis", "recorder", "benchmarks"))


def write(directory: Path, code: Path, shape) -> None:
    """In that commit's own format, and in another process, since a child's peak memory starts at its parent's."""
    partial = directory.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    program = f"import analysis_traces, pathlib; analysis_traces.write_run(pathlib.Path({str(partial)!r}), *{shape})"
    measure(["-c", program], PYTHONPATH=path_of(code))
    partial.rename(directory)


def measure(words, **variables) -> tuple[float, float]:
    """Seconds and peak MiB."""
    started = time.perf_counter()
    arguments = [sys.executable, *map(str, words)]
    process = subprocess.Popen(arguments, env=os.environ | variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} exited with {process.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def first_and_later(code: Path, *words) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as cache:
        variables = {"TORCH_MEMTRACE_CACHE": cache, "PYTHONPATH": path_of(code)}
        return [measure(["-m", "memtrace_analysis", *words], **variables) for _ in range(2)]


@contextlib.contextmanager
def dask_cluster(workers: int):
    """On loopback."""
    port, dask = machine.jobs.free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    commands = [[*dask, "scheduler", "--port", str(port), *local]]
    commands += [[*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]] * workers
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        waiting = f"import distributed; distributed.Client({address!r}).wait_for_workers({workers})"
        subprocess.run([sys.executable, "-c", waiting], check=True)
        yield address
    finally:
        for process in processes:
            machine.jobs.end(process)


def run_case(name: str, directory: Path, rounds: int, codes: dict[str, Path]) -> None:
    *shape, commands = CASES[name]
    traces = {version: directory / f"{name}-{version}" for version in codes}
    for version, trace in traces.items():
        if not trace.exists():
            write(trace, codes[version], shape)
    results = defaultdict(list)
    for _ in range(rounds):
        results["import the libraries", ""].append([measure(["-c", "import duckdb, pyarrow, typer, rich"])])
        for version, code in codes.items():
            floor = measure([code / "benchmarks" / "analysis_floor.py", traces[version]], PYTHONPATH=path_of(code))
            results["read the events", version].append([floor])
            for command in commands:
                results[" ".join(command), version].append(first_and_later(code, *command, traces[version]))
    for workers in sorted({1, os.cpu_count()}) if name == ON_DASK else ():
        with dask_cluster(workers) as address:
            taken = first_and_later(ROOT, *DIAGNOSE, traces["this"], "--scheduler", address)
            results["diagnose", f"on {workers} of Dask's workers"].append(taken)
    for (command, version), taken in results.items():
        medians = (map(statistics.median, zip(*each, strict=True)) for each in zip(*taken, strict=True))
        figures = " | ".join(f"{seconds:.2f} s, {memory:.0f} MiB" for seconds, memory in medians)
        print(f"| {name} | {command} | {version} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default, all")
    parser.add_argument("--against", metavar="COMMIT", help="measure that commit too, such as the last release")
    parser.add_argument("--directory", type=Path, help="keep the traces here, and use them again")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    print("| Trace | Command | Code | First | Later |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        codes = {"this": ROOT}
        if options.against:
            archive = subprocess.run(["git", "archive", options.against], cwd=ROOT, capture_output=True, check=True)
            codes[options.against] = other = Path(tempfile.mkdtemp(dir=scratch))
            subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
            subprocess.run(
                [sys.executable, "-m", "compileall", "-q", other / "analysis", other / "recorder"], check=True
            )
        for name in options.cases or CASES:
            run_case(name, options.directory or Path(scratch), options.rounds, codes)


if __name__ == "__main__":
    main()
