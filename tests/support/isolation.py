"""Runs commands under a dry run's isolation, also on what behaves as a more restricted machine."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from support import jobs

# The limit belongs to the new user namespace alone.
NO_NAMESPACES = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]


@dataclass
class Result:
    status: int
    notes: list[str]
    protection: str
    output: str


def require_namespaces():
    if subprocess.run(["unshare", "-Urmn", "true"], capture_output=True).returncode:
        jobs.unavailable("this machine forbids user namespaces")


def driver(*command, **policy):
    return [sys.executable, str(jobs.JOBS / "isolated.py"), json.dumps(policy, default=str), *map(str, command)]


def run(directory, *command, prefix=(), env=None, user=None, **policy):
    """The command must succeed."""
    require_namespaces()
    identity = {"user": user, "group": user, "extra_groups": [user + 1]} if user else {}
    variables = {name: str(value) for name, value in (os.environ | (env or {})).items() if value is not None}
    arguments = [*prefix, *driver(*command, **policy)]
    done = subprocess.run(arguments, cwd=directory, env=variables, capture_output=True, text=True, **identity)
    assert done.returncode == 0, done.stderr[-4000:]
    result = Result(**json.loads(done.stdout), output=done.stderr)
    assert result.status == 0, result.output[-4000:]
    return result


def contents(top):
    return {path: path.read_bytes() if path.is_file() else None for path in top.rglob("*")}
