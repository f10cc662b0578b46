"""Installed outside the checkout, it records and answers."""

import json
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from support import jobs

TRAIN = "import torch\nweights = torch.ones(1 << 20)\n"
ASK_WITHOUT_TORCH = """
import sys, memtrace_analysis
with memtrace_analysis.open() as trace:
    trace.query("peak"), trace.diagnose()
assert "torch" not in sys.modules
print(memtrace_analysis.__file__)
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is now, committed or not."""
    clone = tmp_path_factory.mktemp("clone")
    for name in ("recorder", "simulator", "analysis", "queries"):
        shutil.copytree(jobs.ROOT / name, clone / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(jobs.ROOT / name, clone)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."],
    ):
        run("git", *arguments, cwd=clone)
    return clone


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_an_installed_copy_records_and_answers(tmp_path, clone, source):
    requirement = f"git+file://{clone}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone)  # by way of the sdist
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    programs = tmp_path / "environment" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-deps", requirement)
    # Dependencies are borrowed. The checkout is not, since a .pth file's own .pth files are not read.
    (packages,) = programs.parent.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    (tmp_path / "train.py").write_text(TRAIN)
    here = {"cwd": tmp_path, "env": jobs.environment(PYTHONPATH=None)}
    run(programs / "python", "train.py", **here)
    (top,) = json.loads(run(programs / "memtrace", "query", "top allocations", "--format", "json", **here))["rows"]
    assert (top["bytes"], top["op"], top["line"]) == (4 * jobs.MIB, "aten::ones", 2)
    assert Path(run(programs / "python", "-c", ASK_WITHOUT_TORCH, **here).strip()).is_relative_to(packages)
    (tmp_path / "fit.py").write_text("import torch\nweights = torch.ones(1 << 20, device='cuda')\n")
    answer = run(programs / "memtrace", "dry-run", "--gpu", "A100 80GB", "--", programs / "python", "fit.py", **here)
    assert answer.startswith("It fits on a simulated NVIDIA A100") and "4 MiB" in answer
    run(programs / "memtrace", "report", "-o", "report.html", **here)
