import shutil

import pytest

from memtrace_analysis.engine import cache
from support import browser, jobs, page_runs
from web import serving
from web.tab import Tab


@pytest.fixture(scope="module", autouse=True)
def summaries(tmp_path_factory):
    """Keep these tests' summaries out of the user's cache."""
    directory = tmp_path_factory.getbasetemp() / "web-cache" / "summaries"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "directory", lambda: directory)
        yield


@pytest.fixture(scope="session")
def training(record):
    return record(jobs.JOBS / "questions_training.py", gpus=2, ranks=2, simulator=())


@pytest.fixture(scope="session")
def truth(training):
    return {report["rank"]: report for report in training.truth}


@pytest.fixture(scope="session")
def snapshot_job(record):
    return record(jobs.JOBS / "formats_history.py", gpus=1)


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def needles(runs):
    return page_runs.needles(runs / "needles")


@pytest.fixture(scope="session")
def hostile(runs):
    return page_runs.hostile(runs / "hostile")


@pytest.fixture(scope="session")
def plateaus(runs):
    return page_runs.plateaus(runs / "plateaus")


@pytest.fixture(scope="session")
def late_contexts(runs):
    return [
        page_runs.late_context(runs / name, f"{name}.py", name == "late_stray") for name in ("late_stray", "no_stray")
    ]


@pytest.fixture(scope="session")
def service(tmp_path_factory, runs, training, needles, hostile, plateaus, late_contexts):
    shutil.copytree(training.trace, runs, dirs_exist_ok=True)
    with serving.serve(tmp_path_factory.mktemp("service"), runs, "--sql-timeout", 600) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session, since playwright keeps an event loop running on this thread."""
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def new_tab(chromium):
    """new_tab(**options) gives a tab with no cookies. It must have logged no error by the end of the test."""
    tabs = []
    yield lambda **options: tabs.append(Tab(chromium, **options)) or tabs[-1]
    for tab in tabs:
        tab.context.close()
    assert [error for tab in tabs for error in tab.errors] == []
