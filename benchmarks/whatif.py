"""How far each prediction of `memtrace whatif` is from really running the changed job, on the simulated GPUs."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import memtrace_analysis

TESTS = Path(__file__).resolve().parents[1] / "tests"
Options = dict[str, Any]
# Each change as `whatif` takes it, and as the job does. All are recorded at a batch of 2.
CHANGES: list[tuple[Options, Options]] = [
    *(({"batch_size": size},) * 2 for size in (7, 40)),
    *(({"allocator": text},) * 2 for text in ("expandable_segments:True", "max_split_size_mb:32")),
    ({"allocator": "roundup_power2_divisions:2"},) * 2,
    *(({"optimizer": kind},) * 2 for kind in ("sgd", "fused", "8bit")),
    ({"checkpoint": "auto"}, {"checkpoint": True}),
    ({"checkpoint": "auto", "batch_size": 24}, {"checkpoint": True, "batch_size": 24}),
    ({"shard": 4},) * 2,
]


def really(runs: list[Options], directory: str, gib: int) -> list[Options]:
    machine = [sys.executable, "-m", "memtrace_simulator", "--gpus", "4", "--memory-gib", str(gib), "--"]
    job = [sys.executable, TESTS / "jobs" / "whatif" / "training.py", *map(json.dumps, runs)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*machine, *job], cwd=directory, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line[6:]) for line in done.stdout.splitlines() if line.startswith("TRUTH ")]


def predicted(trace: Path, changes: list[Options]) -> list[Options]:
    with memtrace_analysis.open(trace) as opened:
        return [opened.whatif(**each).rows.to_pylist()[-1] for each in changes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["decoder", "encoder", "convolutional"])
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16", "autocast"])
    parser.add_argument("--accumulations", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--only", nargs="+", help="the kinds of change to try, such as checkpoint or largest_batch")
    parser.add_argument("--gib", type=int, default=40, help="of each GPU")
    chosen = parser.parse_args()
    jobs = [
        {"model": model, "precision": precision, "accumulation": accumulation}
        for model, precision, accumulation in itertools.product(chosen.models, chosen.precisions, chosen.accumulations)
    ]
    changes = [change for change in CHANGES if not chosen.only or next(iter(change[0])) in chosen.only]
    errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        traces = [Path(directory, str(number)) for number in range(len(jobs))]
        runs = [job | {"record": str(trace)} for job, trace in zip(jobs, traces, strict=True)]
        runs += [job | applied for job in jobs for _, applied in changes]
        truths = iter(really(runs, directory, chosen.gib)[len(jobs) :])
        for job, trace in zip(jobs, traces, strict=True):
            for (asked, _), row in zip(changes, predicted(trace, [asked for asked, _ in changes]), strict=True):
                truth = next(truths)
                assert row["fits"] is not None and not row["at_least"], (job, asked)
                allocated, reserved = (
                    row[f"peak_{name}_bytes"] / truth[name] - 1 for name in ("allocated", "reserved")
                )
                errors[next(iter(asked))].append((abs(allocated), abs(reserved)))
                print(
                    *job.values(), row["change"], f"{allocated:+.2%} {reserved:+.2%}", "" if row["exact"] else "inexact"
                )

        if not chosen.only or "largest_batch" in chosen.only:
            sizes = [predicted(trace, [{"largest_batch": True}])[0]["batch_size"] for trace in traces]
            tries = [
                job | {"batch_size": n} for job, size in zip(jobs, sizes, strict=True) for n in (size, size * 11 // 10)
            ]
            fits = [truth["fits"] for truth in really(tries, directory, chosen.gib)]
            print(
                f"\nlargest batch, of {len(jobs)}: {sum(fits[::2])} fit, and with a tenth more {sum(fits[1::2])}", sizes
            )

    print("\n| Change | Runs | Worst error in the peak allocated | and reserved |\n|---|--:|--:|--:|")
    for name, found in errors.items():
        allocated, reserved = map(max, zip(*found, strict=True))
        print(f"| `--{name.replace('_', '-')}` | {len(found)} | {allocated:.2%} | {reserved:.2%} |")


if __name__ == "__main__":
    main()
