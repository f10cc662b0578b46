"""Makes this checkout importable in the active environment, and leaves that environment as it is."""

import importlib.util
import os
import subprocess
import sys
import zipfile
from importlib.metadata import entry_points

DISTRIBUTIONS = {"pynvml": "nvidia-ml-py"} | {
    name: name for name in ("pyarrow", "duckdb", "psutil", "rapidfuzz", "rich")
}


def download(wheels, python):
    options = ["--quiet", "--only-binary", ":all:", "--python-version", python, "--dest", wheels]
    status = subprocess.call([sys.executable, "-m", "pip", "download", *options, *DISTRIBUTIONS.values()])
    if not status:
        print(f"Copy {wheels} to the same place in the checkout on the machine with the GPU.")
    return status


def provide(root, wheels):
    """The environment's own packages come first, and then those that are unpacked from `wheels`."""
    unpacked = wheels.with_name("wheels-unpacked")
    if _missing():
        for wheel in wheels.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
        sys.path.append(str(unpacked))
    if missing := _missing():
        sys.exit(
            f"gpu-check: {sys.executable} lacks {', '.join(missing)}. Install them, or run "
            f"`make gpu-check-wheels FOR={sys.version_info[0]}.{sys.version_info[1]}` where there is a network."
        )
    sys.path[1:1] = [str(root / "recorder"), str(root / "simulator"), str(root / "analysis")]
    if not any(point.module == "memtrace_simulator" for point in entry_points(group="torch.backends")):
        sys.path.append(str(_register_dry_run(wheels.with_name("entry-points"))))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path[1:]))


def _register_dry_run(directory):
    """`import torch` starts a dry run's recorder and hooks through entry points, which only an installation has."""
    metadata = directory / "memtrace_checkout-0.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Name: memtrace-checkout\nVersion: 0\n")
    lines = ["[torch.backends]", "a = torch_memtrace.autoload:autoload", "b = memtrace_simulator:autoload"]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    return directory


def _missing():
    return [name for module, name in DISTRIBUTIONS.items() if importlib.util.find_spec(module) is None]
