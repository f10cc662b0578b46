"""What the entry point adds to `import torch`, with the variable unset and with a built probe.

`import torch` varies by more than either figure, so torch is told to skip its entry points, and ours is
then loaded and called by itself, just as torch would.
"""

import statistics
import subprocess
import sys
import tempfile

import machine

ROUNDS = 9
TIMED = """
import importlib.metadata, time, torch
(entry,) = importlib.metadata.entry_points(group="torch.backends", name="torch_memtrace")
started = time.perf_counter()
entry.load()()
print(time.perf_counter() - started)
"""


def seconds(traced, directory):
    environment = machine.environment(traced, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    options = {"cwd": directory, "env": environment, "capture_output": True, "check": True}
    return float(subprocess.run([sys.executable, "-c", TIMED], **options).stdout)


def main():
    print(machine.describe())
    with tempfile.TemporaryDirectory() as directory:
        seconds(True, directory)  # builds the probe
        rounds = [(seconds(False, directory), seconds(True, directory)) for _ in range(ROUNDS)]
    for name, times in zip(("unset", "recording"), zip(*rounds, strict=True), strict=True):
        print(f"  {name:10} {statistics.median(times) * 1e3:6.1f} ms   (at most {max(times) * 1e3:.1f})")


if __name__ == "__main__":
    main()
