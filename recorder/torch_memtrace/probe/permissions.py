"""The probe is code that runs inside the job, so it is loaded only from where no other user can change it."""

import grp
import os
import pwd
import stat
from pathlib import Path

_CHECKED = "MEMTRACE_CHECKED_CACHE"


def is_private(path: Path) -> bool:
    status = path.lstat()
    return _has_trusted_owner(path, status) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def first_open_to_others(directory: Path) -> Path | None:
    """Whoever can rename a parent can replace the directory, so the parents count too."""
    if not is_private(directory):
        return directory
    return next((parent for parent in directory.parents if not _is_safe_parent(parent)), None)


def vouch_for(directory: Path) -> dict[str, str]:
    """Variables for a job in a user namespace, where root and all other users look alike. Call it outside."""
    try:
        existing = next(path for path in [directory, *directory.parents] if path.exists())
        is_safe = all(map(_is_safe_parent, [existing, *existing.parents]))
        if existing == directory:
            is_safe = is_safe and is_private(directory) and all(map(is_private, directory.iterdir()))
    except OSError:
        is_safe = False
    return {_CHECKED: str(directory) if is_safe else ""}


def _has_trusted_owner(path: Path, status: os.stat_result) -> bool:
    if status.st_uid in (0, os.geteuid()):
        return True
    checked = os.environ.get(_CHECKED)
    return bool(checked and (path.is_relative_to(checked) or Path(checked).is_relative_to(path)))


def _is_safe_parent(parent: Path) -> bool:
    status = parent.stat()
    if not _has_trusted_owner(parent, status):
        return False
    if is_private(parent) or status.st_mode & stat.S_ISVTX:
        return True
    return not status.st_mode & stat.S_IWOTH and _is_personal_group(status.st_gid)


def _is_personal_group(gid: int) -> bool:
    """Many systems give each user a group of their own, and make new directories writable by it."""
    try:
        group = grp.getgrgid(gid)
        return group.gr_name == pwd.getpwuid(os.geteuid()).pw_name and not group.gr_mem
    except KeyError:
        return False
