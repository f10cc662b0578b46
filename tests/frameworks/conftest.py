import functools

import pytest

import memtrace_analysis
from support import frameworks
from support.frameworks import SCENARIOS


@pytest.fixture(scope="session")
def job(record):
    return frameworks.recorded(record)


@pytest.fixture(scope="session")
def path_of(job):
    return functools.partial(frameworks.path_in, job)


@pytest.fixture(scope="session")
def opened(path_of):
    return functools.cache(lambda name: memtrace_analysis.open(path_of(name)))


@pytest.fixture(scope="session")
def truth(job):
    return lambda name, key: next(
        said[key] for said in job.truth if said["scenario"] == SCENARIOS[name] and key in said
    )
