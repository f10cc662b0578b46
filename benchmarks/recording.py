"""What recording costs, beside its peers.

Each recorder has a process of its own, and they take turns in shuffled order. A round's figure is the CPU
time of the whole process over that of the unrecorded one in the same round. Processes differ by a few percent
for no reason but their memory layout, so all of them are restarted several times.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import machine

import memtrace_analysis

GPU_PEERS = ["history, Python stacks", "history, default", "profiler"]
WORKLOADS = {"micro": (100, GPU_PEERS), "tiny": (100, GPU_PEERS), "compute": (4, ["profiler", "memray"])}


def run_round(worker):
    worker.stdin.write("\n")
    worker.stdin.flush()
    return float(worker.stdout.readline())


def session(workload, recorders, rounds, directory, shuffle):
    iterations, _ = WORKLOADS[workload]
    workers = {
        name: subprocess.Popen(
            machine.command(
                "recording_worker.py", workload, name, iterations, directory=directory, gpus=int(workload != "compute")
            ),
            env=machine.environment(name == "memtrace"),
            cwd=directory,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for name in recorders
    }
    for number in range(-2, rounds):  # two to warm up
        seconds = {name: run_round(workers[name]) for name in shuffle.sample(recorders, len(recorders))}
        if number >= 0:
            yield seconds
    for worker in workers.values():
        worker.communicate()


def measure(workload, sessions, rounds, only):
    iterations, peers = WORKLOADS[workload]
    recorders = ["nothing", "memtrace", *peers[:only]]
    added, baseline, shuffle = defaultdict(list), [], random.Random(0)
    for _ in range(sessions):
        with tempfile.TemporaryDirectory() as directory:
            for seconds in session(workload, recorders, rounds, directory, shuffle):
                baseline.append(seconds["nothing"] / iterations)
                for name in recorders[1:]:
                    added[name].append(seconds[name] / seconds["nothing"] - 1)
            runs = Path(directory, "memtrace-runs")
            on_disk = sum(file.stat().st_size for file in runs.rglob("*.arrows"))
            with memtrace_analysis.open(runs) as trace:
                (health,) = trace.sql("SELECT events, dropped_events FROM trace_health").rows.to_pylist()
    print(f"\n{workload}: {statistics.median(baseline) * 1e3:.2f} ms an iteration unrecorded")
    for name, ratios in added.items():
        low, middle, high = statistics.quantiles(ratios, n=4)
        print(f"  {name:24} {middle:+7.1%}   (quartiles {low:+.1%} to {high:+.1%})")
    if GPU_PEERS[0] in added:
        share = statistics.median(added["memtrace"]) / statistics.median(added[GPU_PEERS[0]])
        print(f"  memtrace adds {share:.2f} of what history with Python stacks adds")
    events, dropped = health["events"], health["dropped_events"]
    print(
        f"  last trace: {events:,} events, {dropped} dropped, {on_disk / events:.1f} bytes an event, all files counted"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--sessions", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--peers", type=int, help="use only the first few peers")
    options = parser.parse_args()
    print(machine.describe())
    for workload in options.workloads:
        measure(workload, options.sessions, options.rounds, options.peers)


if __name__ == "__main__":
    main()
