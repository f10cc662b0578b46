"""What a heap scan costs: time and memory for each million objects, and its share of a job that leaks for minutes."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import machine

import memtrace_analysis

# The only tensor is garbage, so the walk has to visit everything.
WHOLE_HEAP = """
import gc, resource, psutil, torch, torch_memtrace
class Sample:
    def __init__(self, number):
        self.tokens, self.labels = [number], {"label": [number]}
gc.disable()
dataset = [Sample(number) for number in range(500_000)]
cycle = [torch.ones(1 << 20)]
cycle.append(cycle)
del cycle
before = psutil.Process().memory_info().rss
for _ in range(3):
    torch_memtrace.census()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before, psutil.Process().memory_info().rss - before)
"""
# A library's registry keeps the tensors, so no scan ends early.
LEAKING = """
import sys, time, torch
dataset = [[number] for number in range(500_000)]
model = torch.nn.Linear(256, 256)
optimizer, end = torch.optim.SGD(model.parameters()), time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    model(torch.ones(2048, 256)).sum().backward()
    optimizer.step()

    sys.__dict__.setdefault("kept", []).append(torch.ones(256))
"""
CENSUSES = "SELECT count(*), max(objects), median(duration_ns) / 1e9, sum(duration_ns) / 1e9 FROM _raw_censuses"


def run(program, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory, "env": machine.environment(True), "capture_output": True, "check": True}
        output = subprocess.run([sys.executable, "-c", program, *arguments], **options).stdout
        with memtrace_analysis.open(Path(directory, "memtrace-runs")) as trace:
            return *map(int, output.split()), *trace.sql(CENSUSES).rows.to_pylist()[0].values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    seconds = parser.parse_args().seconds
    print(machine.describe())
    peak, left, _, objects, each, _ = run(WHOLE_HEAP)
    millions = objects / 1e6
    print(f"  {objects:,} objects: {each / millions:.2f} s and {peak / 2**20 / millions:.0f} MiB for each million")
    print(f"  {left / 2**20:.1f} MiB is not given back")
    count, objects, _, total = run(LEAKING, str(seconds))
    print(f"  a leak of {seconds} s: {count} censuses of {objects:,} objects take {total / seconds:.2%} of it")


if __name__ == "__main__":
    main()
