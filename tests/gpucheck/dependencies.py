"""Makes this checkout importable in the active environment, and leaves that environment as it is."""

import importlib.util
import os
import subprocess
import sys
import zipfile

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
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path[1:]))


def _missing():
    return [name for module, name in DISTRIBUTIONS.items() if importlib.util.find_spec(module) is None]
