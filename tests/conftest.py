import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import jobs

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if jobs.FORK_SERVERS not in os.environ:  # the workers of pytest-xdist inherit it
        directory = tempfile.TemporaryDirectory(prefix="memtrace-forks-")
        os.environ[jobs.FORK_SERVERS] = directory.name
        config.add_cleanup(directory.cleanup)


def pytest_collection_finish():
    gc.set_threshold(20_000)
    gc.freeze()  # or every full collection would walk torch and all the other imports


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    """record(script, *arguments, gpus=, ranks=, simulator=, env=, check=) runs a job once and shares it.

    Set MEMTRACE_TEST_TRACES to a directory to keep the traces between sessions while working on the analysis.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    store = Path(os.environ.get("MEMTRACE_TEST_TRACES") or shared / "jobs")
    return functools.partial(jobs.record_once, store.resolve())
