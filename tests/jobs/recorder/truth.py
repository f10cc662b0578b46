"""What torch itself says of a job's memory, for tests to hold the trace against."""

import json
import os
import sys

import psutil
import torch


def tell(**facts):
    sys.stdout.write(f"TRUTH {json.dumps({'pid': os.getpid(), **facts})}\n")
    sys.stdout.flush()


def writers(pid):
    wanted = ["memtrace-writer", str(pid)]
    return [process for process in psutil.process_iter(["cmdline"]) if (process.info["cmdline"] or [])[-2:] == wanted]


def allocator():
    segments = torch.cuda.memory_snapshot()
    return {
        f"cuda:{device}": {
            "peak_allocated_bytes": torch.cuda.max_memory_allocated(device),
            "peak_reserved_bytes": torch.cuda.max_memory_reserved(device),
            "ooms": torch.cuda.memory_stats(device)["num_ooms"],
            "live": sorted(
                [block["address"], block["size"], block["requested_size"]]
                for segment in segments
                for block in segment["blocks"]
                if segment["device"] == device and block["state"] == "active_allocated"
            ),
        }
        for device in range(torch.cuda.device_count())
        if torch.cuda.max_memory_allocated(device)
    }
