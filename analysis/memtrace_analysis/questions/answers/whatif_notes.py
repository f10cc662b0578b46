"""What a prediction assumes, and how far it can be trusted."""

from collections.abc import Iterator

from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.changes import sequence
from memtrace_analysis.whatif.predictor import Changes, Predictor


def of_the_trace(predictor: Predictor) -> Iterator[str]:
    device, fidelity = predictor.device, predictor.fidelity
    if device["failure"]:
        yield (
            "The trace ends at an OOM, so it shows only part of a step, and each peak is a lower bound. For the whole "
            "peak, record one step at a smaller batch, or two if the optimizer has state."
        )
    elif not device["complete"]:
        yield "Only the events that the trace has were replayed, so each peak is a lower bound."
    elif predictor.is_partial:
        yield "The trace stops before the second step has ended, so each peak is a lower bound."
    elif device["finished_steps"] == 1 and any(b.category == "optimizer_state" for b in predictor.history.blocks):
        yield "The job took one step. Later ones would also hold the optimizer's state at their peak: record two."
    if not predictor.is_exact:
        recorded = device["peak_reserved"] or 0
        error = f", an error of {abs(fidelity.peak_reserved / recorded - 1):.1%}" if recorded else ""
        yield (
            f"Replaying the unchanged job is not exact on {device['device']}: it reserves "
            f"{format_size(fidelity.peak_reserved)} for the recorded {format_size(recorded)}{error}, and places "
            f"{fidelity.misplaced:,} of {fidelity.allocations:,} blocks elsewhere."
        )


def of_the_changes(predictor: Predictor, changes: Changes) -> Iterator[str]:
    if changes.batch_size:
        batch = predictor.batch(changes.recorded_batch_size)
        if changes.recorded_batch_size is None:
            yield (
                f"The recorded batch is taken to be {batch.size:,}, since {batch.module or 'the model'} gave a "
                f"tensor of {list(batch.shape or ())}. If it was not, give --recorded-batch-size."
            )
        if batch.others:
            yield f"The model also had batches of other sizes, such as {batch.others[0]:,}. They are scaled too."
    if changes.sequence_length:
        recorded = sequence.recorded_length(predictor.batch(changes.recorded_batch_size))
        yield (
            f"The recorded sequence length is taken to be {recorded:,}. Tensors that are sized by the model's maximum "
            "length, such as position embeddings, are left as they were."
        )
    if changes.shard:
        yield (
            "Sharding assumes fully_shard on each repeated block and on the root, before the weights reach the GPU. "
            "NCCL's own buffers count only if the recorded job had them."
        )
    chosen = settings.parse(changes.allocator or "")
    if chosen.collection_threshold and chosen.fraction == 1 and not predictor.device["limit_bytes"]:
        yield "garbage_collection_threshold does nothing until the process has a memory fraction below 1."
    if changes.allocator and predictor.recorded_settings:
        yield f"The given settings replace the recorded ones, which were {predictor.recorded_settings}."
    if changes.gpu_memory and changes.gpu_memory % 10**9 == 0:
        gigabytes = changes.gpu_memory // 10**9
        yield f"A card that is sold as {gigabytes} GB has about {gigabytes} GiB, which is 7% more. For that, write GiB."
    if changes.gpu_memory and predictor.others["overhead_bytes"] is None:
        yield "The trace does not show what the context and libraries took, which is often 0.5 to 1.5 GiB more."
