"""Each module edits a history as one kind of change to the job would."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Changes:
    batch_size: int | None = None
    recorded_batch_size: int | None = None
    allocator: str | None = None
    gpu: str | None = None
    gpu_memory: int | None = None
    checkpoint: str | None = None
    optimizer: str | None = None
    shard: int | None = None
    sequence_length: int | None = None

    @property
    def only_the_gpu(self) -> bool:
        return replace(self, gpu=None, gpu_memory=None, recorded_batch_size=None) == NO_CHANGES


NO_CHANGES = Changes()
