"""Each topic's claims, from what its scenarios measured and what memtrace says of their traces."""

import contextlib
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import simulation
from assumptions import CREATES_CONTEXT, PARAMETERS
from report import CONFIRMED, DIFFERS, MIB, NOT_RUN, Line, compare

import memtrace_analysis

NVML_SLACK = 8 * MIB  # it and CUDA count in pages, and a desktop's use moves
MOST_COST = 0.05
TOPICS = {}


@dataclass(frozen=True)
class Topic:
    scenarios: tuple[str, ...]
    about: str
    check: Callable


@dataclass
class Measured:
    truth: dict
    directory: Path
    resources: contextlib.ExitStack
    is_simulated: bool
    _trace: memtrace_analysis.Trace | None = None

    def __getitem__(self, key):
        return self.truth.get(key)

    @property
    def trace(self):
        self._trace = self._trace or self.resources.enter_context(memtrace_analysis.open(self.directory))
        return self._trace

    def value(self, sql):
        return next(iter(self.trace.sql(sql).rows.column(0).to_pylist()), None)


def topic(about, *scenarios):
    def register(check):
        TOPICS[check.__name__] = Topic(scenarios, about, check)

    return register


def lines_of(name, results, traces):
    chosen, lines = TOPICS[name], []
    truths = [results.get(scenario, {"not_run": "the check was cut short"}) for scenario in chosen.scenarios]
    if reason := next((truth["not_run"] for truth in truths if "not_run" in truth), None):
        return [Line(NOT_RUN, chosen.about, reason)]
    with contextlib.ExitStack() as resources:
        is_simulated = results["machine"]["simulated"]
        results = [
            Measured(truth, traces / scenario, resources, is_simulated)
            for truth, scenario in zip(truths, chosen.scenarios, strict=True)
        ]
        try:
            lines.extend(chosen.check(*results))
        except Exception as error:
            traceback.print_exc()
            lines.append(Line(DIFFERS, chosen.about, f"memtrace raised {type(error).__name__}, and gave no answer"))
    return lines


def exact(claim, said, truth):
    return compare(claim, "memtrace", said, truth)


def measured(claim, said, truth):
    return compare(claim, "memtrace", said, truth, 0.05, NVML_SLACK)


def assumed(claim, mebibytes, truth):
    return compare(f"As simulated: {claim}", "simulator", mebibytes * MIB, truth, 0.25, NVML_SLACK)


def peaks_of(job, when):
    for column, key, name in [("allocated", "peak", "allocated"), ("reserved", "peak_reserved", "reserved")]:
        said = job.value(f"SELECT peak_{column}_bytes FROM peaks WHERE device = 'cuda:0'")
        yield exact(f"The peak is `max_memory_{name}()`{when}", said, job[key])


def replay_of(job, when):
    recorded = job.trace.whatif().rows.to_pylist()[0]
    return exact(f"The allocator's model gives the recorded segments{when}", recorded["exact"], True)


@topic("Exact peaks", "training")
def peaks(job):
    yield exact("The probe records natively", job.value("SELECT mode FROM trace_health"), "native")
    yield from peaks_of(job, "")
    held = job.value("SELECT sum(bytes)::BIGINT FROM holders WHERE moment = 'peak' AND device = 'cuda:0'")
    yield exact("The holders add up to the peak", held, job["peak"])
    yield replay_of(job, "")


@topic("Which calls create a context", "context_calls")
def contexts(job):
    calls = "FROM driver_calls JOIN processes USING (process_id) WHERE kind = 'context' AND function NOT NULL"
    rows = job.trace.sql(f"SELECT pid {calls}")
    seen = set(rows.rows["pid"].to_pylist())
    for call, expected in CREATES_CONTEXT.items():
        yield compare(
            f"As simulated: whether `{call}` creates a context", "simulator", expected, job[call]["has_context"]
        )
    wrong = [call for call in CREATES_CONTEXT if (job[call]["pid"] in seen) != job[call]["has_context"]]
    claim = "Each of those contexts is recorded with its call, and no other"
    yield Line(DIFFERS, claim, f"not for {', '.join(wrong)}") if wrong else Line(CONFIRMED, claim, "yes")


@topic("The context, NVML and the libraries", "overheads")
def outside(job):
    def recorded(condition):
        return job.value(f"SELECT sum(bytes)::BIGINT FROM driver_calls WHERE {condition}")

    yield measured("A context's size", recorded("kind = 'context'"), job["context"])
    yield assumed("a context's size", PARAMETERS.context_mib, job["context"])
    yield assumed("its growth by nine kernels", 9 * PARAMETERS.kernel_mib, job["kernels"])
    yield compare("As simulated: NVML lists the process by its own pid", "simulator", True, job["is_listed"])
    yield compare("NVML's size for it is what CUDA lost", "NVML", job["listed_bytes"], job["held"], 0.05, NVML_SLACK)
    ledger = job.value("SELECT sum(bytes)::BIGINT FROM gpu_breakdown WHERE process_id IS NOT NULL")
    yield measured("The ledger puts all of that on the process", ledger, job["held"])
    usable = job["nvml_total"] - job["reserve"]
    yield compare("NVML's total less the driver's reserve is CUDA's", "NVML", usable, job["capacity"], 0, NVML_SLACK)
    yield measured(
        "The capacity leaves the reserve out",
        job.value("SELECT min(total_bytes) FROM gpus WHERE len(ranks) > 0"),
        job["capacity"],
    )
    yield assumed("the driver's reserve", PARAMETERS.reserve_mib, job["reserve"])
    yield measured("cuBLAS's handle", recorded("function LIKE 'cublas%'"), job["cuBLAS"])
    yield assumed("cuBLAS's handle", PARAMETERS.handle_mib, job["cuBLAS"])
    yield measured(
        "cuDNN's handle is all that a first convolution takes", recorded("function LIKE 'cudnn%'"), job["cuDNN"]
    )
    yield measured("NCCL's memory for one rank", recorded("kind = 'communicator'"), job["NCCL"])
    yield assumed("NCCL's memory for one rank", PARAMETERS.nccl_mib, job["NCCL"])
    yield exact("A collective is seen to complete", job.value("SELECT outcome FROM collectives"), "completed")


@topic("NCCL's buffers between two ranks", "two_ranks")
def nccl(job):
    said = job.value(
        "SELECT sum(bytes)::BIGINT FROM driver_calls WHERE kind = 'communicator' AND bytes > 0 AND rank = 0"
    )
    yield measured("NCCL's memory for two ranks", said, job["created"] + job["used"])
    yield assumed("what its first small and large all_reduce take", 2 * PARAMETERS.nccl_buffers_mib, job["used"])


@topic("record_stream", "other_stream")
def streams(job):
    said = job.value("SELECT sum(deferred_bytes)::BIGINT FROM segments WHERE moment = 'end'")
    yield exact("A block that `record_stream` holds is shown as waiting", said, job["waiting"])


@topic("Expandable segments", "expandable")
def expandable(job):
    yield from peaks_of(job, " with expandable segments")
    yield replay_of(job, " when they expand")


@topic("CUDA graphs", "graph")
def graphs(job):
    yield from peaks_of(job, " with a captured graph")
    said = job.value("SELECT sum(bytes)::BIGINT FROM segments WHERE moment = 'end' AND pool > 0")
    yield exact("The graph's private pool", said, job["private"])


@topic("A real OOM with its keepers", "out_of_memory")
def oom(job):
    yield exact("An OOM has its request", job.value("SELECT requested_bytes FROM ooms"), job["requested"])
    kept = job.value("SELECT sum(bytes)::BIGINT FROM keepers WHERE reason = 'oom' AND path LIKE '%hoard[*]'")
    yield exact("Its census names the list that keeps the memory", kept, job["kept"])
    yield exact("Its verdict", job.trace.query("failure").rows["verdict"][0].as_py(), "full")


@topic("A library that finds no room", "starved")
def starved(job):
    row = job.trace.query("failure").rows.to_pylist()[-1]
    yield exact("A library that finds no room is an OOM, blamed on idle cache", row["verdict"], "starved")
    yield measured("The idle cache then", row["reserved_bytes"] - row["allocated_bytes"], job["idle"])


@topic("What-if's errors", "training", "larger_batch", "checkpointed", "expandable")
def whatif(job, larger, checkpointed, expanded):
    changes = [
        ("batch 20 from 8", {"batch_size": 20, "recorded_batch_size": 8}, larger, 0.02, 0.05),
        ("checkpointing", {"checkpoint": "layers.*"}, checkpointed, 0.05, 0.1),
        ("expandable segments", {"allocator": "expandable_segments:True"}, expanded, 0.01, 0.02),
    ]
    for name, change, really, *shares in changes:
        row = job.trace.whatif(**change).rows.to_pylist()[-1]
        for kind, key, share in zip(("allocated", "reserved"), ("peak", "peak_reserved"), shares, strict=True):
            claim = f"What-if gives the peak {kind} for {name} within {share:.0%}"
            yield compare(claim, "memtrace", row[f"peak_{kind}_bytes"], really[key], share)


@topic("A dry run of the same jobs", "machine", "compared")
def dry_run(machine, real):
    gpu = simulation.profile_like(*machine["profile"])
    said, row = simulation.dry_run(gpu, real.directory.with_name("dry-run"))
    for name in (name for name in said if name != "outside"):
        claim = f"A dry run gives the peak allocated of {name} within"
        if name == "convolutions":  # cuDNN's workspace is not simulated
            slack = row["outside_high_bytes"] - said["outside"]
            yield compare(f"{claim} its estimate", "dry run", said[name]["peak"], real[name]["peak"], 0.01, slack)
        elif name == "a masked loss" and real.is_simulated:
            yield Line(NOT_RUN, f"{claim} 1%", "outside a dry run, the simulator computes no mask")
        else:
            yield compare(f"{claim} 1%", "dry run", said[name]["peak"], real[name]["peak"], 0.01)
    low, high, outside = row["outside_low_bytes"], said["outside"], real["outside"]
    figures = f"dry run {low >> 20:,} to {high >> 20:,} MiB, measured {outside >> 20:,} MiB"
    yield Line(
        CONFIRMED if low <= outside <= high else DIFFERS, "Its range holds what lies outside the allocator", figures
    )


@topic("The cost of recording", "cost")
def cost(job):
    added = {name: job[name] / job["none"] - 1 for name in ("memtrace", "history")}
    figures = (
        f"{job['none'] * 1000:.1f} ms; memtrace {added['memtrace']:+.1%}, PyTorch's history {added['history']:+.1%}"
    )
    claim = f"Recording adds at most {MOST_COST:.0%} to a training step"
    if job.is_simulated:
        yield Line(NOT_RUN, claim, f"simulated kernels take no time ({figures})")
    else:
        yield Line(CONFIRMED if added["memtrace"] <= MOST_COST else DIFFERS, claim, figures)


@topic("`torch.compile` with Triton and CUDA graphs", "compiled")
def triton(job):
    live = job.value("SELECT sum(bytes)::BIGINT FROM holders WHERE moment = 'end' AND device = 'cuda:0'")
    yield exact("What is live after `torch.compile` with Triton and CUDA graphs", live, job["live"])
    yield exact("Recording breaks no graph and causes no recompile", "1 graph", f"{job['graphs']} graph")
