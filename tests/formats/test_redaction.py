import json
import zipfile

import pyarrow as pa
import pytest

from formats import planted
from formats.files import ask
from memtrace_analysis.exports.bundle.messages import safe_phrases
from memtrace_analysis.exports.bundle.paths import Paths
from memtrace_analysis.exports.bundle.pseudonyms import Names
from memtrace_analysis.exports.bundle.redaction import COLUMN_RULES, FACT_RULES
from memtrace_analysis.exports.bundle.variables import known_settings
from support import jobs
from support.command import memtrace
from torch_memtrace import schema

NO_NAMES = Names([], [], [], [])


def test_planted_secrets_are_absent_from_every_decoded_member(secrets_job, secrets_bundle):
    path, printed = secrets_bundle
    text = (planted.decoded(path) + printed.stdout).lower()
    places = [str(secrets_job.directory.parents[2]), str(jobs.ROOT), "make_batch():"]
    assert [secret for secret in [*planted.SECRETS, *places] if secret.lower() in text] == []
    assert {"manifest.json", "summary.md", "report.html"} <= set(zipfile.ZipFile(path).namelist())


def test_no_redact_keeps_the_names_that_the_job_recorded(secrets_job, tmp_path):
    printed = memtrace("bundle", secrets_job.trace, "--no-redact", "-o", tmp_path / "b.zip")
    assert "NOT REDACTED" in printed.stderr
    text = planted.decoded(tmp_path / "b.zip")
    assert [secret for secret in planted.SECRETS if secret not in text] == []


def test_a_redacted_bundle_keeps_what_a_maintainer_needs(secrets_bundle):
    path, printed = secrets_bundle
    (failed,) = ask(path, "SELECT host, script, exit_type, exit_file, exit_message FROM processes WHERE rank = 1")
    assert list(failed.values()) == ["host-0", "train.py", "ValueError", "train.py", None]
    (settings,) = ask(path, "SELECT value FROM facts WHERE key = 'settings' AND rank = 0")
    assert json.loads(settings["value"]).items() >= {("NCCL_BUFFSIZE", "1048576")}
    assert all(words in printed.stdout for words in ("leak", "train.py", "torch 2.", "max"))
    assert printed.stdout.strip() == zipfile.ZipFile(path).read("summary.md").decode().strip()
    assert "Does not contain" in printed.stderr


def test_gpus_and_this_machine_get_pseudonyms(history_job, history_bundle):
    (gpu,) = ask(history_job.trace, "SELECT gpu_uuid, name FROM gpus")
    assert gpu["gpu_uuid"][4:] not in planted.decoded(history_bundle)
    assert ask(history_bundle, "SELECT host, gpu_uuid, name FROM gpus") == [
        gpu | {"host": "host-0", "gpu_uuid": "GPU-0"}
    ]


def test_every_text_column_and_fact_of_the_format_has_been_decided_on():
    texts = {
        (table, field.name) for table, layout in schema.TABLES.items() for field in layout if field.type == pa.string()
    }
    assert texts - {(table, column) for table in COLUMN_RULES for column in COLUMN_RULES[table]} == {
        ("facts", "key"),
        ("facts", "value"),
        ("data_names", "name"),
    }
    left_out = {"writer", "label", "liveness", "cwd", "library_paths", "scheduler_job", "max_restarts"}
    assert schema.FACT_KEYS.keys() - FACT_RULES.keys() == left_out


@pytest.mark.parametrize(
    ("cwd", "file", "short"),
    [
        ("/home/ann/job", "/home/ann/job/models/net.py", "models/net.py"),
        (
            "/home/ann/job",
            "/home/ann/job/.venv/lib/python3.12/site-packages/torch/_tensor.py",
            "site-packages/torch/_tensor.py",
        ),
        ("/home/ann/job", "/home/ann/.pyenv/versions/3.12/lib/python3.12/runpy.py", "lib/python3.12/runpy.py"),
        ("/home/ann/job", "/home/ann/src/pytorch/torch/nn/functional.py", "site-packages/torch/nn/functional.py"),
        ("/home/ann/job", "/home/ann/job/../secret/util.py", "elsewhere-0/util.py"),
        ("/home/ann/job", "/home/ann/job/ann_tools.py", "user_tools.py"),
        ("/home/ann", "/home/ann/.cache/hub/acme/model.py", "elsewhere-0/model.py"),
        ("/tmp", "/tmp/torchinductor_ann/ab/cab.py", "elsewhere-0/cab.py"),
        ("/", "/lustre/ann/job/train.py", "elsewhere-0/train.py"),
        ("C:\\Users\\ann\\job", "C:\\Users\\ann\\job\\train.py", "train.py"),
        ("C:\\job", "C:\\Users\\Ann Lee\\AppData\\Local\\Temp\\x.py", "elsewhere-0/x.py"),
        ("/job", "<eval_with_key>.3 from /home/ann/job/net.py:9 in forward", "<eval_with_key>.3"),
        ("/job", "<frames omitted>", "<frames omitted>"),
        ("/job", "/job/run_192.0.2.7/net.py", "run_address-0/net.py"),
        ("/job", "<generated for ann>", "<generated-0>"),
    ],
)
def test_a_path_keeps_only_what_tells_which_file_it_is(cwd, file, short):
    assert Paths(Names([], [], [], [cwd, file]), [cwd], [], [file])(file) == short


def test_two_files_never_share_a_name():
    paths = Paths(NO_NAMES, ["/a", "/b"], [], [])
    assert paths("/a/train.py") != paths("/b/train.py")


def test_only_known_settings_with_plain_values_stay():
    settings = {
        "PYTORCH_ALLOC_CONF": "backend:native,token:abc,max_split_size_mb:abc,roundup_power2_divisions:[32:1,>:8]",
        "CUDA_VISIBLE_DEVICES": "1,GPU-0a1b2c3d",
        "NCCL_PROTO": "Simple",
        "NCCL_BUFFSIZE": "abc",
        "NCCL_IB_HCA": "1",
    }
    assert known_settings(settings, NO_NAMES) == {
        "PYTORCH_ALLOC_CONF": "backend:native,roundup_power2_divisions:[32:1,>:8]",
        "CUDA_VISIBLE_DEVICES": "1,GPU-0",
        "NCCL_PROTO": "Simple",
    }


def test_a_message_keeps_only_known_phrases():
    message = (
        "loading s3://acme/x: CUDA out of memory. Tried to allocate 2.00 GiB. Connection closed by peer [10.0.0.7]"
    )
    assert safe_phrases(message) == "CUDA out of memory ... Tried to allocate 2.00 GiB ... Connection closed by peer"
