"""With cudnn.benchmark, a convolution's first call tries its algorithms in a workspace as large as is free."""

from collections import defaultdict

from memtrace_analysis.whatif.history import Block, History

NOTE = (
    "The peaks leave out the workspace in which cudnn.benchmark tries algorithms. It takes only what is free, so it "
    "raises the peak of the first step but does not decide whether the job fits."
)


def without_trials(history: History) -> History:
    """The workspace of the algorithm that won is allocated again in each step."""
    steps: dict[tuple[int, int], set[int]] = defaultdict(set)
    for block in filter(_is_workspace, history.blocks):
        steps[block.key].add(block.step)
    return history.without(lambda block: len(steps.get(block.key, ())) == 1 and block is not history.failure)


def _is_workspace(block: Block) -> bool:
    return block.tensor is not None and "convolution" in block.tensor.op and block.tensor.shape is None
