"""Run a command on a machine with simulated GPUs, with none of a dry run's protections."""

import argparse
import dataclasses
import os
import signal
import subprocess
import sys

from memtrace_simulator import build
from memtrace_simulator.machine import Machine, state_directory
from torch_memtrace.probe.support import ProbeUnavailable


def main() -> int | str:
    parser = argparse.ArgumentParser(prog="python -m memtrace_simulator", description=__doc__)
    for field in dataclasses.fields(Machine):
        options = {**field.metadata, "default": field.default}
        if isinstance(field.default, bool):
            options["action"] = "store_true"
        else:
            options.update(type=type(field.default), help=f"{options['help']} (default {field.default!r})")
        parser.add_argument("--" + field.name.replace("_", "-"), **options)
    parser.add_argument("command", nargs="+", help="the command to run, after --")
    chosen = vars(parser.parse_args())
    command = chosen.pop("command")
    if negative := [name for name, value in chosen.items() if isinstance(value, int | float) and not value >= 0]:
        parser.error(f"--{negative[0].replace('_', '-')} must be 0 or more")
    try:
        with state_directory() as state:
            child = subprocess.Popen(command, env=Machine(**chosen).environment(build.library(), state, os.environ))
            for forwarded in (signal.SIGINT, signal.SIGTERM):
                signal.signal(forwarded, lambda number, _: child.send_signal(number))
            status = child.wait()
    except (OSError, ProbeUnavailable) as error:
        return f"memtrace_simulator: {error}"
    return status if status >= 0 else 128 - status


sys.exit(main())
