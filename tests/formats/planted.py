"""A job with secrets in every place where a trace could pick one up."""

import io
import shutil
import zipfile

import pyarrow as pa

from support import jobs

USER, HOST = "zelphine", "quasar17.corp.example"
SECRETS = ["zelphine", "quasar17", "corp.example", "hunter2", "project-nightjar", "private-model", "127.0.0.1"]


def run_job(base):
    home = base / "home" / USER
    project, cache = home / "project-nightjar", home / ".cache" / "hub" / "private-model"
    cache.mkdir(parents=True)
    project.mkdir()
    (cache / "batches.py").write_text("import torch\n\ndef make_batch():\n    return torch.ones(64, 256)  # hunter2\n")
    script = shutil.copy(jobs.JOBS / "formats_secrets.py", project / "train.py")
    variables = {
        "PLANTED_HOST": HOST,
        "PLANTED_MODULE": cache / "batches.py",
        "HF_TOKEN": "hunter2",
        "TORCH_MEMTRACE_RUN": "hunter2",
        "NCCL_SOCKET_IFNAME": "hunter2",
        "NCCL_DEBUG_FILE": home / "nccl.log",
        "NCCL_ALGO": "hunter2",
        "NCCL_BUFFSIZE": "1048576",
        "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:128",
    }
    return jobs.run(project, script, "--password=hunter2", env=variables, check=False)


def decoded(bundle):
    """All the text of a zip: its raw bytes, and each member's name, content and Arrow values."""
    parts = [bundle.read_bytes().decode("latin-1")]
    with zipfile.ZipFile(bundle) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            parts += [name, content.decode("latin-1")]
            if name.endswith(".arrows"):
                rows = pa.ipc.open_stream(io.BytesIO(content)).read_all()
                parts += [str(column.to_pylist()) for column in rows.columns if not pa.types.is_integer(column.type)]
    return "\n".join(parts)
