"""What the user allows a command to do."""

from dataclasses import dataclass
from pathlib import Path


class IsolationUnavailable(Exception):
    """This machine cannot enforce the policy."""


@dataclass(frozen=True)
class Policy:
    allow_writes: bool = False
    allow_network: bool = False
    writable: tuple[Path, ...] = ()  # existing directories that the command really writes
