"""runner.py SECONDS SCENARIO...: runs each in a process of its own, and writes its figures to SCENARIO.json."""

import contextlib
import gc
import json
import multiprocessing
import os
import re
import signal
import sys
import time
import traceback
from pathlib import Path

DEADLINE = time.monotonic() + float(sys.argv[1])
LONGEST_SCENARIO_S = 150

import scenarios  # noqa: E402  (importing torch counts towards the deadline)


def run_scenario(name):
    os.setpgrp()
    os.dup2(2, 1)
    os.environ.update(TORCH_MEMTRACE_DIR=name, NCCL_SOCKET_IFNAME="lo")
    try:
        result = scenarios.ALL[name]()
    except scenarios.Impossible as reason:
        result = {"not_run": str(reason)}
    except Exception as error:
        traceback.print_exc()
        message = re.sub(r"\S*/\S*", "...", str(error).strip().partition("\n")[0])[:100]
        result = {"not_run": f"it raised {type(error).__name__}: {message}"}
    scenarios.torch_memtrace.stop()
    Path(f"{name}.json").write_text(json.dumps(result))


gc.freeze()
for name in sys.argv[2:]:
    patience = min(LONGEST_SCENARIO_S, DEADLINE - time.monotonic())
    reason = "no time was left"
    if patience > 0:
        print(f"gpu-check: {name}", flush=True)
        process = multiprocessing.get_context("fork").Process(target=run_scenario, args=(name,))
        process.start()
        process.join(patience)
        reason = (
            f"it was ended after {patience:.0f} s" if process.is_alive() else f"it died with status {process.exitcode}"
        )
        if process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if not Path(f"{name}.json").exists():
        Path(f"{name}.json").write_text(json.dumps({"not_run": reason}))
    if name == "machine" and "not_run" in json.loads(Path("machine.json").read_text()):
        break
