"""The bodies of the API's requests and answers, for its OpenAPI description."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

Rows = list[dict[str, Any]]


class QueryRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    question: str = Field(description="English, or a question's name.", examples=["top allocations on cuda:0"])
    filters: dict[str, Any] = Field({}, description="These replace the filters of the same name in the question.")


class WhatIfRequest(BaseModel):
    """The flags of `memtrace whatif`. A value can also be text, as on the command line."""

    model_config = ConfigDict(extra="forbid")
    batch_size: int | str | None = Field(None, examples=[32])
    batch_factor: float | None = None
    largest_batch: bool = False
    recorded_batch_size: int | str | None = None
    sequence_length: int | str | None = None
    sequence_factor: float | None = None
    checkpoint: str | list[str] | None = None
    optimizer: str | None = Field(None, description="sgd, fused or 8bit")
    shard: int | str | None = None
    allocator: str | None = Field(None, description="A value for PYTORCH_CUDA_ALLOC_CONF.")
    gpu: str | None = Field(None, description="A name that dry-run knows, such as h100.")
    gpu_memory: int | str | None = Field(None, description="Bytes, or a size such as 40GiB.")
    ranks: list[int] | str | None = None
    devices: list[str] | None = None
    limit: int | None = None


class SqlRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    sql: str = Field(description="Exactly one SELECT.", examples=["SELECT * FROM peaks WHERE rank = $rank"])
    parameters: dict[str, Any] = Field({}, description="A value for each `$name` in the statement.")


class Problem(BaseModel):
    error: str = Field(description="The cause, and how to fix it.")
    suggestions: list[str] = Field([], description="For a question that was not understood, some that would be.")


class Noted(BaseModel):
    notes: list[str] = Field(description="What was missing from the trace, if that could change the answer.")


class Run(BaseModel):
    id: str
    title: str
    uploaded: bool
    path: str
    label: str | None
    script: str | None
    started_ns: int | None
    duration_ns: int | None
    ranks: list[int]
    missing_ranks: list[int]
    hosts: int
    attempts: int
    exit_state: str
    simulated: bool
    disk_bytes: int


class RunList(Noted):
    runs: list[Run]


class Place(BaseModel):
    place: str
    kind: str = Field(description="gpu, host, cpu or pinned")
    title: str
    host: str | None
    ranks: list[int]
    peak_bytes: int | None = Field(description="The most in tensors, or for a host, in RAM.")
    limit_bytes: int | None


class PlaceList(Noted):
    places: list[Place]


class Findings(Noted):
    findings: Rows = Field(description="As `memtrace diagnose --format json` prints them, worst first.")
    checks: Rows = Field(
        description="One for each kind of finding: `kind`, `result` (found, clear or unknown), `reason`."
    )


class Table(Noted):
    rows: Rows


class Answer(Table):
    question: dict[str, Any] = Field(description="The question's `name` and `filters`, as it was read.")
    names: dict[str, str] = Field(description="What each name in the filters was taken to mean.")
    reading: str
    sql: str


class Difference(Table):
    reading: str
    peaks: Rows
    by_module: Rows
    by_category: Rows
    by_keeper: Rows


class Series(BaseModel):
    member: str = Field(description="Such as `rank 0`.")
    part: str = Field(description="A category of tensors, or memory outside tensors, such as `context`.")
    bytes: list[int] = Field(description="One for each of `ts_ns`.")


class Timeline(Noted):
    ts_ns: list[int] = Field(description="When each interval peaked. A value holds until the next time.")
    series: list[Series]


class Holders(Noted):
    bytes: int | None = Field(description="The total, even beyond `limit`; null if nothing was recording then.")
    exact: bool
    rows: Rows
