"""What a service was started with, and its fixed limits."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    path: Path
    host: str
    attempt: int | None
    scheduler: str | None
    max_upload_bytes: int
    sql_seconds: float
    token: str = field(default_factory=lambda: secrets.token_hex(24))
    max_uploads: int = 32
    max_body_bytes: int = 1 << 20  # of any request but an upload
    sql_memory: str = "512MiB"
    sql_rows: int = 10_000
    sql_result_bytes: int = 16 << 20
