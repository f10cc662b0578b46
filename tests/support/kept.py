"""A small run with censuses."""

from support.synthetic import Run

MIB = 1 << 20
FEATURES, WEIGHTS, GRADIENTS = "extract(): features[*]", "model.layers[*].weight", "model.layers[*].weight.grad"


def extraction(directory, batches=4, features=FEATURES, dies=False, complete=True, **facts):
    """Keeps a 1/64 view of 64 MiB for each batch, with a census after each. One OOM is survived, after the second.

    Beside those it holds 8 MiB of weights, 4 MiB of gradients and 1 MiB that no Python object leads to.
    """
    run = Run(directory)
    failure = {"exit": {"state": "exception", "type": "OutOfMemoryError"}} if dies else {}
    process = run.process(rank=0, **failure | facts)
    encoder, first, second = (process.site(line=line, module=f"layers.{line}", op="aten::mm") for line in (31, 5, 6))
    kept = {WEIGHTS: [process.alloc(2 * MIB, first), process.alloc(6 * MIB, second)], features: []}
    kept[GRADIENTS] = [process.alloc(4 * MIB, second)]
    process.label(kept[GRADIENTS][0], "gradient")
    process.alloc(MIB)
    kept["table"] = [process.alloc(3 * MIB, first, device=-1)]
    for batch in range(batches):
        kept[features].append(process.alloc(64 * MIB, encoder) | {"via": "view", "shown_bytes": MIB})
        process.step()
        process.census("growth", kept)
        if batch == 1:
            process.oom(1 << 40, encoder)
            process.census("oom", kept)
    process.free(kept[features].pop())
    if dies:
        process.oom(1 << 40, encoder)
        process.census("oom", kept, complete)
    for block in [*kept.pop(features), *kept.pop("table")]:
        process.free(block)
    process.census("exit", kept, complete)
    return run.write()
