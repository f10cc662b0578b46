import pytest

from formats import files, planted
from support import jobs


@pytest.fixture(scope="session")
def history_job(record):
    return record(jobs.JOBS / "formats_history.py", gpus=1)


@pytest.fixture(scope="session")
def secrets_job(tmp_path_factory):
    return planted.run_job(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def secrets_bundle(secrets_job, tmp_path_factory):
    """The bundle and what the command printed. It is made as its user would, with a telling temporary directory."""
    path = tmp_path_factory.mktemp("bundle") / "bundle.zip"
    printed = jobs.memtrace(
        "bundle", "-o", path, cwd=secrets_job.directory, env={"TMPDIR": secrets_job.directory.parent}
    )
    assert printed.returncode == 0, printed.stderr
    return path, printed


@pytest.fixture(scope="session")
def history_bundle(history_job, tmp_path_factory):
    return files.bundle(history_job.trace, tmp_path_factory.mktemp("bundle") / "bundle.zip")
