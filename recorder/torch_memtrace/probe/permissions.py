"""The probe is code that runs inside the job, so it is loaded only from where no other user can change it."""

import grp
import os
import pwd
import stat
from pathlib import Path


def is_private(path: Path) -> bool:
    status = path.lstat()
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def first_open_to_others(directory: Path) -> Path | None:
    """Whoever can rename a parent can replace the directory, so the parents count too."""
    if not is_private(directory):
        return directory
    return next((parent for parent in directory.parents if not _is_safe_parent(parent)), None)


def _is_safe_parent(parent: Path) -> bool:
    status = parent.stat()
    if status.st_uid not in (0, os.geteuid()):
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
