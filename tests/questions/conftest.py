import pytest

import memtrace_analysis
from support import jobs


@pytest.fixture(scope="session")
def training(record):
    return record(jobs.JOBS / "questions_training.py", gpus=2, ranks=2, simulator=())


@pytest.fixture(scope="session")
def trace(training):
    with memtrace_analysis.open(training.trace) as opened:
        yield opened


@pytest.fixture(scope="session")
def truth(training):
    return {report["rank"]: report for report in training.truth}
