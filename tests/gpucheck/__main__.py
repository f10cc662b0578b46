"""Compare memtrace with outside truth, and the simulator's assumptions with the hardware, on the first visible GPU.

It needs no network, takes at most eight minutes, and fills the GPU for a moment, so that should be idle.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dependencies

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SECONDS_FOR_SCENARIOS = 400  # the rest of the eight minutes is for reading their traces


def main():
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "gpu-check", help="for the report and traces")
    parser.add_argument("--only", nargs="+", metavar="TOPIC", help="leave the other topics out")
    parser.add_argument("--download-for", metavar="PYTHON", help="only fetch wheels for an offline machine")
    arguments, started = parser.parse_args(), time.monotonic()
    if arguments.download_for:
        return dependencies.download(ROOT / "build" / "wheels", arguments.download_for)
    dependencies.provide(ROOT, ROOT / "build" / "wheels")
    import checks
    import report

    topics = arguments.only or list(checks.TOPICS)
    if unknown := set(topics) - set(checks.TOPICS):
        return f"gpu-check: there is no topic {min(unknown)}. The topics are {', '.join(checks.TOPICS)}."
    traces = arguments.output.resolve() / "traces"
    shutil.rmtree(traces, ignore_errors=True)
    traces.mkdir(parents=True)
    scenarios = dict.fromkeys(
        ["machine", *(scenario for topic in topics for scenario in checks.TOPICS[topic].scenarios)]
    )
    variables = {name: value for name, value in os.environ.items() if name != "TORCH_MEMTRACE"}
    with open(traces / "log", "w") as log:
        command = [sys.executable, HERE / "runner.py", str(SECONDS_FOR_SCENARIOS), *scenarios]
        subprocess.run(command, cwd=traces, env=variables, stderr=log)
    results = {file.stem: json.loads(file.read_text()) for file in traces.glob("*.json")}
    if "gpu" not in results.get("machine", {}):
        reason = results.get("machine", {}).get("not_run", "torch did not start")
        return f"gpu-check: {reason}; see {traces / 'log'}. Activate an environment whose torch can use an NVIDIA GPU."
    lines = [line for topic in topics for line in checks.lines_of(topic, results, traces)]
    text = report.text(results["machine"], lines, time.monotonic() - started)
    (arguments.output / "report.md").write_text(text)
    print(f"{text}\nThis is in {arguments.output / 'report.md'}. It names no host, user or path.")
    return 0


sys.exit(main())
