"""What the writer finds out from outside the job: NVML's and the host's figures, and how the job ended."""

import signal
from typing import Any

from torch_memtrace.writing import gpu_poller, host_poller
from torch_memtrace.writing.batches import Row
from torch_memtrace.writing.inbox import Inbox
from torch_memtrace.writing.job import Job
from torch_memtrace.writing.sampler import Sampler, Task


class Monitor:
    def __init__(self, inbox: Inbox, job: Job, run_directory: str, root_pid: int) -> None:
        self.awaits_exit = True  # False after stop(), when the job's exit is not part of the trace
        self.host = host_poller.HostPoller(inbox, job.pid)
        self._inbox, self._job = inbox, job
        self._gpus = gpu_poller.GpuPoller(inbox, run_directory, root_pid)
        self._is_running = self._has_peers = False
        # Apart, since NVML can take seconds, and a sample of the host waits for the job's answer.
        self._gpu_sampler = Sampler([Task("nvml", self._gpus.sample, longest_pause_s=5)], inbox.report_failure)
        self._host_sampler = Sampler(
            [
                Task("periodic_tasks", lambda _: inbox.request_periodic_tasks(), longest_pause_s=1),
                Task("host_limits", self.host.sample_limits, longest_pause_s=1),
                Task("host_memory", self.host.sample_processes),
                Task("host_growth", self.host.sample_new_high, min_share=0.05),
            ],
            inbox.report_failure,
        )

    def start(self) -> None:
        if not self._is_running:
            self._is_running = self.awaits_exit = True
            self._gpu_sampler.start()
            self._host_sampler.start()

    def finish(self) -> None:
        """Take a last sample of everything."""
        self._is_running = False
        self._host_sampler.finish()
        self._gpu_sampler.finish()
        with self._inbox.guard("nvml"):
            self._gpus.release_lock()

    def notice(self, table: str, rows: list[Row]) -> None:
        if table == "driver_calls":
            self._gpus.devices_with_context.update(row[4] for row in rows if row[2] == "context")
        self._has_peers |= table in ("groups", "rpc_calls")
        if table in ("ooms", "driver_calls"):
            self._gpu_sampler.notice()

    def latest_samples(self) -> dict[str, Any]:
        return self.host.latest | {"gpus": self._gpus.latest()}

    def completed_fact(self, key: str, value: Any) -> Any:
        """The job leaves out what takes NVML to know."""
        if key == "gpus":
            with self._inbox.guard("nvml"):
                value = self._gpus.identify(value)
            self._inbox.set_fact("versions", self._inbox.facts.get("versions", {}) | self._gpus.versions)
        return value | self._gpus.versions if key == "versions" else value

    def record_end(self) -> None:
        facts, status = self._inbox.facts, self._job.exit_status()
        ending, oom_killer_ran = facts.get("exit") or {}, False
        if (not ending or ending.get("awaits_status")) and self._was_retired_by_pool(status):
            status = 0
        if not ending:
            with self._inbox.guard("host_limits"):
                oom_killer_ran = self.host.sample_after_death()
            if self._job.was_replaced or (status is not None and status >= 0):
                self._inbox.set_fact("exit", {"state": "clean"})
            elif self._is_pool_worker() and status is None and not oom_killer_ran:
                self._inbox.set_fact("exit", {"state": "unknown"})
        if status or (status == 0 and ending.get("awaits_status")):
            self._inbox.set_fact("exit_status", status)

    def _is_pool_worker(self) -> bool:
        facts = self._inbox.facts
        return bool(facts.get("pool_worker")) and ("ray_job" in facts or not self._has_peers)

    def _was_retired_by_pool(self, status: int | None) -> bool:
        """A Pool ends a worker that it no longer needs with SIGTERM. Ray ends one with status 1."""
        usual = (1, -signal.SIGTERM) if "ray_job" in self._inbox.facts else (-signal.SIGTERM,)
        return self._is_pool_worker() and status in usual
