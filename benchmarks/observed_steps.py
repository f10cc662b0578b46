"""What a step of *llama* costs while its ops' arguments are observed, beside the other steps.

A recorded and an unrecorded process take turns, a step at a time. A figure is the job's own CPU time over that of the
unrecorded one in the same step, without the writer's.
"""

import statistics
import tempfile
from collections import defaultdict

import machine
from recording import run_round, start_worker

import memtrace_analysis

STEPS, SESSIONS = 70, 4
OBSERVED = (
    "SELECT unnest(range(first_step, max(last_step))) AS step FROM _raw_observations GROUP BY first_seq, first_step"
)


def main():
    print(machine.describe())
    ratios, extra = defaultdict(list), defaultdict(list)
    for _ in range(SESSIONS):
        with tempfile.TemporaryDirectory() as directory:
            workers = [start_worker("llama", recorder, directory) for recorder in ("nothing", "memtrace")]
            seconds = [[run_round(worker, 1)[1] for worker in workers] for _ in range(STEPS)]
            for worker in workers:
                worker.communicate()
            with memtrace_analysis.open(f"{directory}/memtrace-runs") as trace:
                observed = set(trace.sql(OBSERVED).rows["step"].to_pylist())
        for step, (plain, recorded) in enumerate(seconds):
            name = f"step {step}" if step < 3 else "later observed steps" if step in observed else "other steps"
            ratios[name].append(recorded / plain)
            extra[name].append(recorded - plain)
    for name, own in ratios.items():
        added = statistics.median(extra[name]) * 1e3
        print(f"  {name:22} {statistics.median(own):.2f} times, or {added:.0f} ms more   ({len(own)} steps)")


if __name__ == "__main__":
    main()
