"""What recording costs, beside its peers.

Each recorder has a process of its own, and they take short turns in shuffled order. A round's figure is a process's
CPU time over that of the unrecorded one in the same round. memtrace's writer works in arrears and by the
clock, so its share is measured over a long unbroken run, and added to every round. Processes differ by a few
percent for no reason but their memory layout, so all of them are restarted several times.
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
# name: (iterations in a round, rounds, iterations in the long run, peers)
WORKLOADS = {
    "micro": (15, 40, 1000, GPU_PEERS),
    "tiny": (25, 40, 1500, GPU_PEERS),
    "llama": (10, 100, 260, GPU_PEERS[:2]),
    "varying": (10, 100, 260, GPU_PEERS[:2]),
    "threads": (2, 30, 30, GPU_PEERS[:2]),
    "compute": (1, 20, 10, ["profiler", "memray"]),
}


def start_worker(workload, recorder, directory):
    command = machine.command(
        "recording_worker.py", workload, recorder, directory=directory, gpus=int(workload != "compute")
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=machine.environment(recorder == "memtrace"), cwd=directory, text=True, **pipes)


def run_round(worker, iterations):
    """CPU seconds of memtrace's writer, and of the job."""
    print(iterations, file=worker.stdin, flush=True)
    return tuple(map(float, worker.stdout.readline().split()))


def session(workload, recorders, directory, shuffle):
    """Each round's CPU seconds by recorder, and the part of memtrace's that its writer took."""
    iterations, rounds, long_stretch, _ = WORKLOADS[workload]
    workers = {name: start_worker(workload, name, directory) for name in recorders}
    timings = [
        {name: run_round(workers[name], iterations)[1] for name in shuffle.sample(recorders, len(recorders))}
        for _ in range(rounds + rounds // 10)
    ][-rounds:]  # the first ones warm up
    background, foreground = run_round(workers["memtrace"], long_stretch)
    for worker in workers.values():
        worker.communicate()
    for seconds in timings:
        seconds["memtrace"] *= 1 + background / foreground
    return timings, background / (background + foreground)


def measure(workload, sessions, only):
    iterations, *_, peers = WORKLOADS[workload]
    recorders = ["nothing", "memtrace", *peers[:only]]
    added, baseline, shares, shuffle = defaultdict(list), [], [], random.Random(0)
    for _ in range(sessions):
        with tempfile.TemporaryDirectory() as directory:
            timings, share = session(workload, recorders, directory, shuffle)
            shares.append(share)
            for seconds in timings:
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
    print(f"  memtrace's writer takes {statistics.median(shares):.1%} of its and the job's time")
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
    parser.add_argument("--sessions", type=int, default=2)
    parser.add_argument("--peers", type=int, help="use only the first few peers")
    options = parser.parse_args()
    print(machine.describe())
    for workload in options.workloads:
        measure(workload, options.sessions, options.peers)


if __name__ == "__main__":
    main()
