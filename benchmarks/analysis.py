"""Time the commands on large synthetic traces, and measure their peak memory.

    python benchmarks/analysis.py [CASE ...] [--directory DIR] [--rounds N]

Each command runs with an empty cache and then again with a full one. Figures are medians.
The case `tiny` also sets its first answer against importing the libraries that any answer needs.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TOP = ("query", "top allocations on cuda:0")
DIAGNOSE = ("diagnose",)
IMPORTS = "import duckdb, pyarrow, typer, rich.table"
TARGET_RATIO = 1.4
# name: (ranks, events, whether the ranks share a GPU, the first command, later commands)
CASES = {
    "tiny": (1, 4_000, False, TOP, [TOP]),
    "6m": (2, 6_000_000, False, TOP, [TOP]),
    "6m-shared-gpu": (2, 6_000_000, True, TOP, [TOP]),
    "10m": (64, 10_000_000, False, DIAGNOSE, [TOP, ("query", "peak"), DIAGNOSE]),
    "100m": (64, 100_000_000, False, DIAGNOSE, [TOP, ("query", "peak"), DIAGNOSE]),
    "1024-ranks": (1024, 4_096_000, False, DIAGNOSE, [TOP, DIAGNOSE]),
}


def write(directory: Path, *shape) -> None:
    from analysis_traces import write_run

    partial = directory.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    write_run(partial, *shape).rename(directory)


def measure(command, trace: Path, cache: str) -> tuple[float, float, float]:
    return measure_python(["-m", "memtrace_analysis", *command, str(trace)], cache)


def measure_python(words, cache: str = "") -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB."""
    started = time.perf_counter()
    arguments = [sys.executable, *words]
    process = subprocess.Popen(arguments, env=os.environ | {"TORCH_MEMTRACE_CACHE": cache}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} exited with {process.returncode}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_case(name: str, directory: Path, rounds: int) -> None:
    *shape, first, later = CASES[name]
    trace = directory / name
    if not trace.exists():
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's, so this stays small
            pool.submit(write, trace, *shape).result()
    results, ratios = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            results.append([measure(command, trace, cache) for command in [first, *later]])
        if name == "tiny":  # in the same round, since a machine's speed drifts
            ratios.append(
                [ours / least for ours, least in zip(results[-1][0], measure_python(["-c", IMPORTS]), strict=True)]
            )
    for index, command in enumerate([first, *later]):
        seconds, cpu, memory = map(statistics.median, zip(*(result[index] for result in results), strict=True))
        when = "later" if index else "first"
        print(f"| {name} | {' '.join(command)} | {when} | {seconds:.2f} | {cpu:.2f} | {memory:.0f} |", flush=True)
    if ratios:
        seconds, cpu, memory = map(statistics.median, zip(*ratios, strict=True))
        print(
            f"| {name} | times `{IMPORTS}` (target {TARGET_RATIO}) | first | {seconds:.2f} | {cpu:.2f} | {memory:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default, all")
    parser.add_argument("--directory", type=Path, help="keep the traces here, and use them again")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    print("| Trace | Command | Cache | Seconds | CPU seconds | Peak MiB |\n|---|---|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases or CASES:
            run_case(name, options.directory or Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
