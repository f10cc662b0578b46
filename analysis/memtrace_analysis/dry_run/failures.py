"""Why a run says nothing about memory: the command failed, or used what the simulator lacks, or used no GPU."""

from __future__ import annotations

import re
import signal

from memtrace_analysis.dry_run.measurement import Measurement
from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count

_LIBRARIES = {
    "cufft": "cuFFT",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cudnn.*(RNN|Dropout)": "cuDNN's recurrent layers",
    "cudnn": "this part of cuDNN",
    "nccl": "this part of NCCL",
    "cu": "this part of CUDA",
}
_LONGEST_MESSAGE = 300


def why_no_answer(request: Request, run: Measurement) -> list[str]:
    """Empty if the run's peaks can be trusted."""
    failure, reasons = run.failure or {}, []
    place = f" at {words.where(failure)}" if failure.get("file") else ""
    if run.execution.reported("no_simulator"):
        return [
            "The command replaced LD_PRELOAD, which loads the simulator. Add to it: LD_PRELOAD=$LD_PRELOAD:other.so"
        ]
    if calls := run.unsupported:
        library = next(name for start, name in _LIBRARIES.items() if re.match(start, calls[0]))
        return [f"The job called {words.listed(calls)}{place}, and the simulator lacks {library}."]
    if run.execution.status or failure:
        reasons = [_how_it_failed(run, place), *_remedies(request, run, failure.get("exit_message") or "")]
    elif run.trace is None:
        reasons = ["The command recorded nothing. Its Python must import torch, and have torch-memtrace installed."]
    elif not run.loads and any(event["kind"] == "memory" for event in run.execution.log):
        reasons = ["The command's GPU memory did not come from PyTorch's caching allocator, so it was not recorded."]
    elif not run.loads:
        reasons = ["The command put no tensor on a GPU. If it sets CUDA_VISIBLE_DEVICES itself, give enough --gpus."]
    elif not run.steps and (made := run.execution.reported("optimizer")):
        where = words.where(made[0]) or "an unknown line"
        reasons = [f"The job made an optimizer at {where}, but ended before any step. It may have caught an error."]
    elif not run.steps and run.was_stopped:
        reasons = ["The command ended while its job still ran in the background."]
    for world in run.execution.reported("world"):
        if world["world_size"] != request.world_size:
            return [
                *reasons,
                f"The job made a group of {count(world['world_size'], 'rank')}, not {request.world_size}.",
            ]
    return reasons


def _how_it_failed(run: Measurement, place: str) -> str:
    failure = run.failure or {}
    if failure.get("exit_type"):
        message = (failure["exit_message"] or "").strip().partition("\n")[0][:_LONGEST_MESSAGE].rstrip(".")
        return f"The command failed with {failure['exit_type']}{place}{': ' * bool(message)}{message}."
    status = failure.get("exit_status") or run.execution.status or 0
    if status < 0:
        return f"The command was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"The command {f'exited with status {status}' if status else 'was killed'}; its output is above."


def _remedies(request: Request, run: Measurement, message: str) -> list[str]:
    for launcher in run.execution.reported("launcher"):
        if launcher["nodes"] > 1 or launcher["ranks"] > request.gpus_per_node:
            ranks = launcher["ranks"]
            machine = f", or --gpus {ranks} to run them all" if launcher["nodes"] == 1 else ""
            return [f"Its launcher starts {ranks} ranks. Give --world-size {ranks} to run one of them{machine}."]
    if request.world_size is None and re.search(r"\b(RANK|LOCAL_RANK|WORLD_SIZE|MASTER_ADDR)\b", message):
        return ["It expects to be one rank of many. Give --world-size."]
    if re.search("invalid device ordinal|No CUDA GPUs", message, re.IGNORECASE):
        return [f"The simulated machine has {count(request.gpus_per_node, 'GPU')}. Give more with --gpus."]
    if request.world_size and (request.rank or run.uses_send_or_recv):
        return ["What other ranks would send never arrives, which may be the cause. --gpus and torchrun run them all."]
    if run.execution.reported("guess"):
        return ["Values that were guessed may be the cause."]
    return []
