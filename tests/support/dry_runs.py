"""Run the installed `memtrace dry-run` on a job of tests/jobs/dry_run."""

import json
import sys
from dataclasses import dataclass

from support import jobs
from torch_memtrace.probe.support import torch_build

JOBS = jobs.JOBS / "dry_run"
TRUTH = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class DryRun:
    status: int
    answer: dict
    stderr: str

    def __getitem__(self, key):
        return self.answer[key]

    @property
    def text(self):
        return " ".join([self["verdict"], *self["notes"]])

    @property
    def peak(self):
        return max(row["peak_allocated_bytes"] for row in self["rows"])

    @property
    def truth(self):
        """What the job's processes said of themselves."""
        return [TRUTH(part)[0] for part in self.stderr.split("TRUTH ")[1:]]


def dry_run(directory, flags, script, *arguments, launcher=(sys.executable,), env=None, expect=None):
    if not torch_build("cuda"):
        jobs.unavailable("a dry run needs a CUDA build of torch")
    command = [*launcher, JOBS / script, *arguments]
    variables = {"PYTHONPATH": jobs.STARTUP, "USE_HUB_KERNELS": 0} | (env or {})
    result = jobs.memtrace("dry-run", "--format", "json", *flags.split(), "--", *command, cwd=directory, env=variables)
    assert result.returncode in (0, 1, 3) and result.stdout, result.stderr[-4000:]
    run = DryRun(result.returncode, json.loads(result.stdout), result.stderr)
    assert run["fits"] is {0: True, 1: False, 3: None}[run.status]
    assert expect in (None, run.status), (run.text, run.stderr[-3000:])
    return run
