"""From a finished job of a million events to its top allocations: memtrace against a PyTorch snapshot.

memtrace is charged for ending the recording and for the whole `memtrace query` command on an empty cache.
The snapshot is charged for being dumped, and for a fresh Python that loads and replays it without torch.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import machine

EVENTS = 1_000_000
PEERS = ["history, Python stacks", "history, default"]


def timed(command, directory, **variables):
    started = time.perf_counter()
    options = {"cwd": directory, "env": machine.environment(False, **variables), "capture_output": True, "check": True}
    output = subprocess.run(command, **options).stdout
    return time.perf_counter() - started, json.loads(output)


def measure(recorder):
    """Seconds spent in the job after its last step, seconds spent outside it, and the bytes found at the peak."""
    with tempfile.TemporaryDirectory() as directory:
        job = machine.command("snapshot_worker.py", recorder, EVENTS, directory=directory)
        environment = machine.environment(recorder == "memtrace")
        in_job = float(subprocess.run(job, cwd=directory, env=environment, capture_output=True, check=True).stdout)
        if recorder == "memtrace":
            query = ["query", "top allocations on cuda:0", "--limit", "10000", "--format", "json"]
            after, answer = timed([sys.executable, "-m", "memtrace_analysis", *query], directory,
                                  TORCH_MEMTRACE_CACHE=directory)  # fmt: skip
            return in_job, after, sum(row["bytes"] for row in answer["rows"])
        after, holders = timed([sys.executable, Path(__file__).with_name("snapshot_replay.py")], directory)
        return in_job, after, sum(holders.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(machine.describe())
    results, shuffle = {name: [] for name in ["memtrace", *PEERS]}, random.Random(0)
    for _ in range(options.rounds):
        for name in shuffle.sample(list(results), len(results)):
            results[name].append(measure(name))
    for name, rounds in results.items():
        in_job, after, held = map(statistics.median, zip(*rounds, strict=True))
        ratios = [sum(theirs[:2]) / sum(ours[:2]) for theirs, ours in zip(rounds, results["memtrace"], strict=True)]
        print(
            f"  {name:24} {in_job:6.2f} s in the job + {after:5.2f} s after it,"
            f" {statistics.median(ratios):5.1f} times memtrace's; {held:,.0f} bytes at the peak"
        )


if __name__ == "__main__":
    main()
