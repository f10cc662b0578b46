"""Runs a command under isolation and prints its status and notes: `python isolated.py POLICY_AS_JSON COMMAND...`."""

import json
import os
import sys
from pathlib import Path

from memtrace_simulator.isolation import IsolatedCommand, Policy

options = json.loads(sys.argv[1])
policy = Policy(**options | {"writable": tuple(map(Path, options.get("writable", ())))})
with IsolatedCommand(sys.argv[2:], dict(os.environ), policy, 2) as command:
    status = command.wait(120)
print(json.dumps({"status": status, "notes": command.notes, "protection": command.protection}))
