"""Builds the probe with AddressSanitizer and with ThreadSanitizer, and runs a busy job under each.

Python and torch are not instrumented, so only the reports whose faulting access is in the probe count.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import jobs, traces

SANITIZERS = {"address": "libasan.so", "thread": "libtsan.so"}
# The first frames of a stack are the sanitizer's interceptors and the inlined standard library.
_FAULT_IN_PROBE = re.compile(r"#0 .*\n(?:.*(?:libsanitizer|/c\+\+/|flat_hash_map).*\n)*?.*memtrace::|#0 .*memtrace::")
_LAST_SLEEP = re.compile(r"As if synchronized via sleep:\n(?:.+\n)+")  # a hint, and no part of the fault


def library(name):
    return subprocess.run(["g++", f"-print-file-name={name}"], capture_output=True, text=True).stdout.strip()


def run_under(kind, directory):
    options = f"detect_leaks=0:exitcode=0:protect_shadow_gap=0:log_path={directory}/report"
    # The compiler inherits the preloaded runtime, which the self-test needs and it does not.
    variables = {
        "CXX": f"env -u LD_PRELOAD g++ -g -fsanitize={kind}",
        "LD_PRELOAD": f"{library(SANITIZERS[kind])} {library('libstdc++.so')}",
        "ASAN_OPTIONS": options + ":verify_asan_link_order=0",  # the simulator is preloaded first
        "TSAN_OPTIONS": options + ":die_after_fork=0:detect_deadlocks=0",  # Arrow's fork handler takes too many locks
        "TORCH_MEMTRACE_CACHE": directory / "cache",
    }
    job = jobs.run(directory, jobs.JOBS / "recorder" / "busy.py", gpus=1, env=variables, timeout=1800)
    ((mode, events),) = traces.values(job, "SELECT mode, events FROM trace_health WHERE events > 0")
    reports = [
        text for file in directory.glob("report.*") for text in re.split("={18,}", file.read_text()) if "#0" in text
    ]
    ours = [report for report in reports if _FAULT_IN_PROBE.search(_LAST_SLEEP.sub("", report))]
    print(*ours, f"{kind}: {mode} mode, {events:,} events, {len(ours)} reports in the probe", sep="\n", flush=True)
    return mode == "native" and not ours


def main():
    with tempfile.TemporaryDirectory() as directory:
        return sum(not run_under(kind, Path(directory, kind)) for kind in sys.argv[1:] or SANITIZERS)


if __name__ == "__main__":
    sys.exit(main())
