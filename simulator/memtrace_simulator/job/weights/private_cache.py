"""A hub cache that ends with the dry run, for a job whose writes do not go to an overlay."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from memtrace_simulator import protocol


def contains(path: Path) -> bool:
    return path.parent.resolve().is_relative_to(_root())


def empty() -> str:
    return str(_root() / "empty")


def mirror(cache: str | Path | None, kind: str, repository: str) -> str:
    """The stand-in for `cache`, which starts with what that has of the repository."""
    from huggingface_hub import constants

    real = Path(cache or constants.HF_HUB_CACHE).expanduser().resolve()
    if contains(real):
        return str(real)
    private = _root() / hashlib.sha256(os.fsencode(real)).hexdigest()[:16]
    folder = f"{kind}s--{repository.replace('/', '--')}"
    private.mkdir(parents=True, exist_ok=True)
    if (real / folder).is_dir() and not (private / folder).exists():
        with tempfile.TemporaryDirectory(dir=_root()) as staging:
            _link_tree(real / folder, Path(staging, folder))
            with contextlib.suppress(OSError):  # another rank was quicker
                Path(staging, folder).rename(private / folder)
    return str(private)


def _root() -> Path:
    return protocol.directory().resolve() / "hub"


def _link_tree(source: Path, target: Path) -> None:
    """The library replaces downloaded files, so links to them are safe. It rewrites its other files in place."""
    for parent, _, names in os.walk(source):
        relative = Path(parent).relative_to(source)
        (target / relative).mkdir()
        for name in names:
            if relative.parts[:1] not in (("blobs",), ("snapshots",)):
                shutil.copyfile(Path(parent, name), target / relative / name)
            elif not name.endswith(".incomplete"):  # older versions append to these
                (target / relative / name).symlink_to(Path(parent, name))
