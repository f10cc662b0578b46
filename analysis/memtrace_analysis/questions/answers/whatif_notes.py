"""What a prediction assumes, and how far it can be trusted."""

from collections.abc import Iterator

from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.capacity import card_memory
from memtrace_analysis.whatif.changes import Changes
from memtrace_analysis.whatif.dry_run_command import dry_run_command
from memtrace_analysis.whatif.predictor import Predictor


def of_the_trace(predictor: Predictor) -> Iterator[str]:
    device, fidelity = predictor.device, predictor.fidelity
    if device["failure"]:
        yield (
            "The trace ends at an OOM, so each peak is a lower bound. The changes are replayed on what is known of the "
            "whole step. For the whole peak, record one step at a smaller batch, or two if the optimizer has state."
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
    if changes.batch_size and (batch := predictor.batch(changes.recorded_batch_size)).loader:
        yield f"The recorded batch size is {batch.size:,}, that of {batch.loader}."
    if changes.sequence_length:
        found = predictor.sequence(changes.recorded_batch_size)
        varies = f"The recorded sequences have up to {found.length:,} tokens. Every batch is given the new length."
        yield varies if found.varies else f"The recorded sequence length is {found.length:,}."
    if changes.shard:
        yield (
            "Sharding assumes fully_shard on each repeated block and on the root, before the weights reach the GPU, "
            "with no MixedPrecisionPolicy or offloading. NCCL's own buffers count only if the recorded job had them. "
            f"For another way to shard, write it and run {dry_run_command(predictor.run, predictor.device, changes)}."
        )
    if changes.optimizer == "8bit":
        rule = "as Trainer does" if predictor.embeddings_in_32_bits else "though Transformers' Trainer would"
        yield f"The embeddings' state is {'' if predictor.embeddings_in_32_bits else 'not '}kept in 32 bits, {rule}."
    chosen = settings.parse(changes.allocator or "")
    if chosen.collection_threshold and chosen.fraction == 1 and not predictor.device["limit_bytes"]:
        yield "garbage_collection_threshold does nothing until the process has a memory fraction below 1."
    if changes.allocator and predictor.recorded_settings:
        yield f"The given settings replace the recorded ones, which were {predictor.recorded_settings}."
    if changes.gpu_memory and changes.gpu_memory % 10**9 == 0:
        sizes = " to ".join(dict.fromkeys(map(format_size, card_memory(changes.gpu_memory))))
        yield f"Read {changes.gpu_memory // 10**9} GB as the label of a card, of which PyTorch sees {sizes}."
    if changes.gpu_memory and predictor.others["overhead_bytes"] is None:
        yield "The trace does not show what the context and libraries took, which is often 0.5 to 1.5 GiB more."


def dry_run(predictor: Predictor, changes: Changes, is_search: bool) -> str:
    command = dry_run_command(predictor.run, predictor.device, changes, is_search)
    return (
        f"A dry run can tell. {'Run' if is_search or changes.only_the_gpu else 'Make the change, and run'} {command}."
    )
