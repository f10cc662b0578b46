"""What recording costs in instructions, counted by valgrind's callgrind, and where they go.

Unlike a time, the count does not depend on what else the machine is doing. It covers every thread of the job, and the
writer's work on the rows. It leaves out the kernel, and what the writer does by the clock, which recording.py has.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import machine

RECORDERS = ("nothing", "history", "memtrace")
# Iterations to warm up, and to count. The recorder observes the first 100,000 ops, and steps 8, 9, 16, 17 and so on.
# Those that are counted make about one of the writer's batches.
WORKLOADS = {"micro": (101, 8), "tiny": (34, 20), "llama": (10, 3)}
SWITCH = """#include <valgrind/callgrind.h>
void begin(void) { CALLGRIND_START_INSTRUMENTATION; CALLGRIND_ZERO_STATS; }
void end(const char* name) { CALLGRIND_DUMP_STATS_AT(name); CALLGRIND_STOP_INSTRUMENTATION; }
"""
# Where glibc would use a repeated instruction, callgrind would count one for each byte. Other machines ignore these.
WHOLE_WORDS = ":".join(f"glibc.cpu.x86_rep_{name}_threshold={1 << 30}" for name in ("stosb", "movsb"))
# The first whose pattern matches "library function" has it.
PARTS = {
    "reading stacks": r"memtrace.*(stack|frame|origin|module|region)|PyGILState_GetThis|PyThread_tss_get",
    "following ops": r"memtrace.*(_op_|[Cc]allbacks|with_ours|running_node|nodes|periodic_tasks)|get_current_node",
    "sites": r"memtrace.*(current_site|intern_site|op_name|node_name|follow_link)",
    "shapes": r"memtrace.*(form|enter_op|leave_op|nested)",
    "the table and rows": r"memtrace|clock_gettime",
    "torch's RecordFunction": r"RecordFunction|SlowPath|StepCallbacks|Dispatcher::|OperatorEntry|SmallVector|IValue",
    "the allocator's tracker": r"libc10_cuda",
    "finding thread-local variables": r"tls_get_addr|tlsdesc",
    "Python in the job": r"python",
    "the rest": "",
}


def count(cases, directory):
    """Instructions by library and function, under the name of each section that the worker counted."""
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "switch.so"]
    subprocess.run(build, input=SWITCH, text=True, cwd=directory, check=True)
    *gpus, python, worker = machine.command("instructions_worker.py", directory=directory)
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--compress-strings=no", "--dump-line=no"]
    environment = machine.environment(False, PYTHONHASHSEED=0, GLIBC_TUNABLES=WHOLE_WORDS)
    done = subprocess.run(
        [*gpus, *callgrind, python, worker, *cases], cwd=directory, env=environment, capture_output=True
    )
    if done.returncode:
        sys.exit(done.stderr.decode()[-3000:])
    return dict(map(parse, Path(directory).glob("callgrind.out.*.*")))


def parse(path):
    own, name, library, function, is_call = Counter(), None, None, None, False
    for line in path.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if line.startswith("desc: Trigger:"):
            name = line.rpartition(": ")[2]
        elif key == "ob":
            library = Path(value).name
        elif key == "fn":
            function = re.sub(r"'\d+$", "", value)
        elif key == "calls":
            is_call = True
        elif cost := re.fullmatch(r"[\d+*-]\S* (\d+)", line):
            own[f"{library} {function}"] += 0 if is_call else int(cost[1])
            is_call = False
    return name, own


def describe(workload, counts, functions):
    nothing, history, job, writer = (counts[f"{workload} {name}"] for name in (*RECORDERS, "writer"))
    base, iterations = nothing.total(), WORKLOADS[workload][1]
    ours, theirs = job.total() + writer.total() - base, history.total() - base
    print(f"\n{workload}: {base / iterations:,.0f} instructions an iteration unrecorded")
    print(f"  history with Python stacks adds {theirs / iterations:,.0f} ({theirs / base:.1%})")
    print(f"  memtrace adds {ours / iterations:,.0f} ({ours / base:.1%}), which is {ours / theirs:.3f} of that")
    job.subtract(nothing)
    parts = Counter({"the writer": writer.total()})
    for name, added in job.items():
        parts[next(part for part, pattern in PARTS.items() if re.search(pattern, name))] += added
    for part, added in parts.most_common():
        print(f"    {added / base:6.2%}  {part}")
    for name, added in (job + Counter({f"writer: {name}": n for name, n in writer.items()})).most_common(functions):
        print(f"      {added / base:6.2%}  {name[:150]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--functions", type=int, default=0, help="also list this many of the most expensive functions")
    options = parser.parse_args()
    cases = ["{}:{}:{}:{}".format(name, each, *WORKLOADS[name]) for name in options.workloads for each in RECORDERS]
    with tempfile.TemporaryDirectory() as directory:
        counts = count(cases, directory)
    for workload in options.workloads:
        describe(workload, counts, options.functions)


if __name__ == "__main__":
    main()
