"""Ray starts a job's workers from a daemon, so they have no recorded ancestor in common with their driver."""

import hashlib
import os
import sys

from torch_memtrace.common.guarding import ignoring


def job_id() -> str | None:
    """The same in the driver and in every worker, while they are connected."""
    if "ray" not in sys.modules:
        return None
    with ignoring(AttributeError, KeyError):  # Ray is half imported or shut down
        worker = sys.modules["ray._private.worker"].global_worker
        if worker.connected and not worker.current_job_id.is_nil():
            return hashlib.sha256(f"{worker.node.session_name} {worker.current_job_id.hex()}".encode()).hexdigest()[:8]
    return None


def is_worker() -> bool:
    return bool(sys.argv) and sys.argv[0].endswith(os.path.join("ray", "_private", "workers", "default_worker.py"))
