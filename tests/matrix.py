"""Runs the recorder's core tests on other versions of Python and torch, and prints a table of what ran.

Each combination gets an environment of several gigabytes under build/matrix. A Python that is not on PATH
is looked for in pyenv, and then fetched from conda-forge if micromamba is there.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / "build" / "matrix"
TESTS = ["tests/recorder", "tests/formats/test_released_versions.py"]
COMBINATIONS = {"3.10": "2.9.1", "3.11": "2.13.0", "3.12": "2.11.0", "3.13": "2.13.0", "3.14": "2.14.1"}


def find_python(version):
    fetched = ENVIRONMENTS / f"python-{version}" / "bin" / "python"
    from_pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    for candidate in filter(None, [shutil.which(f"python{version}"), *from_pyenv, fetched.exists() and fetched]):
        if subprocess.run([candidate, "-c", ""], capture_output=True).returncode == 0:
            return candidate
    if not shutil.which("micromamba"):
        return None
    create = ["micromamba", "create", "-q", "-y", "-p", fetched.parents[1], "-c", "conda-forge", f"python={version}"]
    return fetched if subprocess.run(create).returncode == 0 else None


def try_combination(version, torch, pytest_options):
    """The torch build that ran, what pytest said, and whether that is a pass."""
    python = find_python(version)
    if python is None:
        return torch, "not run: no such Python here", False
    programs = ENVIRONMENTS / f"{version}-{torch}" / "bin"
    subprocess.run([python, "-m", "venv", programs.parent], check=True)
    packages = [f"torch=={torch}", "numpy", "pytest", "hypothesis", "--editable", ROOT]
    if subprocess.run([programs / "pip", "install", "--quiet", *packages]).returncode:
        return torch, "not run: it did not install", False
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "CI": ""}

    def output_of(*command):
        result = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        return result.stdout.strip(), result.returncode == 0

    build, _ = output_of("python", "-c", "import torch; print(torch.__version__)")
    report, passed = output_of("pytest", "-q", "-p", "no:cacheprovider", "-m", "core", *TESTS, *pytest_options)
    print(report, flush=True)
    return build, report.splitlines()[-1], passed


def main():
    """Arguments: the Python versions to try (all by default), then options for pytest."""
    versions = [argument for argument in sys.argv[1:] if argument in COMBINATIONS]
    options = [argument for argument in sys.argv[1:] if argument not in COMBINATIONS]
    results = {
        version: try_combination(version, COMBINATIONS[version], options) for version in versions or COMBINATIONS
    }
    print("\n| Python | torch | Core tests |\n|---|---|---|")
    for version, (build, summary, _) in results.items():
        print(f"| {version} | {build} | {summary} |")
    return 0 if all(passed for *_, passed in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
