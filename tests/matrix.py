"""Runs the core tests on other versions of Python, torch and the dependencies, and prints a table of what ran.

Arguments: the names of the installs to try (all by default), then options for pytest. Each gets an environment of
several gigabytes under build/matrix. The conda installs need micromamba, which also fetches a Python that is
neither on PATH nor in pyenv.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / "build" / "matrix"
DRY_RUN = ("tests/simulator/test_dry_run.py", "tests/simulator/test_fidelity.py")
CORE = ("-m", "core", "tests/recorder", "tests/formats/test_released_versions.py", *DRY_RUN)
# Between the oldest and the newest torch: what the probe reads of each torch and Python.
PROBE = (
    "-m",
    "core",
    *(f"tests/recorder/test_{topic}.py" for topic in ("attribution", "contexts", "exactness")),
    *DRY_RUN,
)
# Something of each dependency that the core tests do not reach.
DEPENDENCIES = (
    "tests/analysis/test_cli.py",
    "tests/analysis/test_dask.py",
    "tests/questions/test_english.py",
    "tests/web/test_api.py",
    "tests/web/test_served_page.py::test_zoom_fetches_detail_a_click_lists_allocations_and_a_link_restores_both",
    # DuckDB 1.5, the last for Python 3.10, imports pyarrow.dataset, and words the error for a missing parameter badly.
    *("-k", "not imports_nothing_heavy and not missing_package and not 400-missing"),
)
TEST_TOOLS = ("numpy", "pytest", "hypothesis", "httpx", "markdown-it-py", "playwright")


@dataclass(frozen=True)
class Install:
    python: str
    torch: str | None = None  # None leaves the choice to conda, or to the project's own requirement
    conda: tuple[str, ...] = ()
    oldest_dependencies: bool = False
    compiler_from_conda: bool = False
    tests: tuple[tuple[str, ...], ...] = (PROBE,)  # with none, only the probe is built and self-tested


INSTALLS = {
    "oldest": Install("3.10", "2.7.1", oldest_dependencies=True, tests=(CORE, DEPENDENCIES)),
    "newest": Install("3.14", tests=(CORE,)),
    "conda": Install("3.13", conda=("pytorch=*=cpu*",)),
    "conda-cuda": Install("3.13", conda=("pytorch=2.10=cuda129*", "cuda-cudart-dev", "libcublas-dev", "libcudnn-dev")),
    "2.9": Install("3.13", "2.9.1"),
    "2.11": Install("3.12", "2.11.0"),
    "2.13-cpu": Install("3.11", "2.13.0+cpu", compiler_from_conda=True),
    "2.8": Install("3.13", "2.8.0", tests=()),
    "2.12": Install("3.12", "2.12.*", tests=()),
    "2.15": Install("3.14", "2.15.*", tests=()),
}


def run(*command, **variables):
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT, env=os.environ | variables)


def from_conda(prefix, *packages):
    if not (prefix / "conda-meta").exists():  # the override lets a CUDA build be installed with no GPU
        run(
            "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *packages, CONDA_OVERRIDE_CUDA="12.9"
        )
    return prefix / "bin"


def find_python(version):
    from_pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    for candidate in filter(None, [*from_pyenv, shutil.which(f"python{version}")]):
        if subprocess.run([candidate, "-c", ""], capture_output=True).returncode == 0:
            return candidate
    return from_conda(ENVIRONMENTS / f"python-{version}", f"python={version}") / "python"


def find_uv():
    """It hard-links what environments share, and can choose the oldest versions."""
    programs = ENVIRONMENTS / "uv" / "bin"
    if not (programs / "uv").exists():
        run(sys.executable, "-m", "venv", programs.parent)
        run(programs / "pip", "install", "--quiet", "uv")
    return programs / "uv"


def prepare(name, install):
    """Create the environment, and return the variables that select it."""
    uv, prefix = find_uv(), ENVIRONMENTS / name
    if install.conda:
        from_conda(prefix, f"python={install.python}", *install.conda)
    elif not prefix.exists():
        run(uv, "venv", "--quiet", "--python", find_python(install.python), prefix)
    add = [uv, "pip", "install", "--quiet", "--python", prefix / "bin" / "python"]
    project = ["--editable", ".", *([f"torch=={install.torch}"] if install.torch else [])]
    if install.oldest_dependencies:
        project += ["--resolution", "lowest-direct", "--upgrade", "--requirements", "pyproject.toml", "--extra", "dask"]
    elif not install.torch and not install.conda:
        project += ["--upgrade"]
    if "+cpu" in (install.torch or ""):  # not on PyPI; uv reads none of pip's settings
        wheels = os.environ.get("PIP_FIND_LINKS")
        project += ["--find-links", wheels] if wheels else ["--torch-backend", "cpu"]
    run(*add, *project)
    run(*add, *TEST_TOOLS)
    variables = {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}", "CI": ""}
    if install.compiler_from_conda:  # as docs/installing.md has it
        variables["CXX"] = str(from_conda(ENVIRONMENTS / "tools", "gxx=12", f"python={install.python}") / "g++")
    return variables


def try_install(name, install, pytest_options):
    """The torch build that ran, the outcome, and whether that is a pass."""
    try:
        environment = os.environ | prepare(name, install)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        print(error, file=sys.stderr)
        return install.torch, "not run: it did not install", False

    def output_of(*command):
        result = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        print(result.stdout, flush=True)
        return result.stdout.strip(), result.returncode == 0

    report, passed = output_of("memtrace", "doctor", "--format", "csv")
    build = next((line.removeprefix("torch,ok,") for line in report.splitlines() if line.startswith("torch,")), "?")
    outcomes = ["self-test passed" if passed else "doctor found a problem"]
    for tests in install.tests if passed else ():
        report, also_passed = output_of("pytest", "-q", "-p", "no:cacheprovider", *tests, *pytest_options)
        outcomes.append(report.splitlines()[-1])
        passed &= also_passed
    return build, "; ".join(outcomes), passed


def main():
    names = [argument for argument in sys.argv[1:] if argument in INSTALLS]
    options = [argument for argument in sys.argv[1:] if argument not in INSTALLS]
    results = {name: try_install(name, INSTALLS[name], options) for name in names or INSTALLS}
    print("| Install | torch | Outcome |\n|---|---|---|")
    for name, (build, outcome, _) in results.items():
        print(f"| {name} | {build} | {outcome} |")
    return 0 if all(passed for *_, passed in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
