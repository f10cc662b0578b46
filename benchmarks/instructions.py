"""What recording costs in instructions, counted by valgrind's callgrind, and where they go.

Unlike a time, the count does not depend on what else the machine is doing. It is that of a run of 1,000 iterations,
made up from a few of each kind, and covers every thread of the job and the writer's work on all that the job sends. It
leaves out the kernel, start-up, and what the writer samples by the clock, which recording.py has.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import machine

RECORDERS = ("nothing", "history", "memtrace")
RUN = 1000
# name: (the first iteration that is counted, how many are, how many of the run's they stand for)
# The recorder observes the first three steps, and steps 8, 9, 16, 17 and so on. With no steps it observes 100,000 ops,
# and 30,000 more later. While sizes change, it writes the shapes of 12 steps, and follows nested ops for 300,000 ops.
TRAINING = {"first": (0, 3, 3), "observed": (8, 2, 14)}
WORKLOADS = {
    "micro": {"first": (0, 1, 1), "observed": (1, 8, 129), "usual": (110, 32, 870)},
    "tiny": TRAINING | {"usual": (290, 64, 983)},
    "llama": TRAINING | {"usual": (35, 4, 983)},
    "varying": {
        "first": (0, 3, 3),
        "early": (7, 2, 9),
        "nested": (20, 2, 41),
        "observed": (64, 2, 12),
        "usual": (70, 4, 935),
    },
}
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
    library = Path(directory, "callgrind.so")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("callgrind.c"), "-o", library], check=True
    )
    *gpus, python, worker = machine.command("instructions_worker.py", directory=directory)
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--compress-strings=no", "--dump-line=no"]
    environment = machine.environment(False, PYTHONHASHSEED=0, GLIBC_TUNABLES=WHOLE_WORDS, LD_PRELOAD=library)
    done = subprocess.run(
        [*gpus, *callgrind, python, worker, *cases], cwd=directory, env=environment, capture_output=True
    )
    if done.returncode:
        sys.exit(done.stderr.decode()[-3000:])
    counts = defaultdict(Counter)
    for name, own in map(parse, Path(directory).glob("callgrind.out.*.*")):
        counts[name].update(own)
    return counts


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


def per_iteration(counts, workload, part, sections):
    total = Counter()
    for section in sections:
        _, counted, stands_for = WORKLOADS[workload][section]
        total.update(
            {name: n * stands_for / counted / RUN for name, n in counts[f"{workload} {part} {section}"].items()}
        )
    return total


def describe(workload, counts, functions):
    sections = WORKLOADS[workload]
    nothing, history, job, writer = (per_iteration(counts, workload, part, sections) for part in (*RECORDERS, "writer"))
    base = nothing.total()
    ours, theirs = job.total() + writer.total() - base, history.total() - base
    print(f"\n{workload}: {base:,.0f} instructions an iteration unrecorded")
    print(f"  history with Python stacks adds {theirs:,.0f} ({theirs / base:.1%})")
    print(f"  memtrace adds {ours:,.0f} ({ours / base:.1%}), which is {ours / theirs:.3f} of that")
    for section, (*_, stands_for) in sections.items():
        without, *parts = (
            per_iteration(counts, workload, part, [section]).total() for part in ("nothing", "memtrace", "writer")
        )
        added = sum(parts) - without
        print(f"    {added / base:6.2%}  in the {stands_for} {section} iterations, each {added / without:.1%} longer")
    print("  by part")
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
    cases = [json.dumps([name, each, WORKLOADS[name]]) for name in options.workloads for each in RECORDERS]
    with tempfile.TemporaryDirectory() as directory:
        counts = count(cases, directory)
    for workload in options.workloads:
        describe(workload, counts, options.functions)


if __name__ == "__main__":
    main()
