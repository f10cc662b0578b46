"""The functions of torch whose presence on a stack shows what the thread is doing."""

# As KnownFrame in src/stacks.h.
MODULE_CALL, OPTIMIZER_STEP, BACKWARD, DATA_PARALLEL, REPLICA, FUNCTION_BACKWARD, COMPILED_CALL = range(1, 8)

# Of a deeper stack only the two ends are stored, as in src/stacks.cpp.
INNER_FRAMES, OUTER_FRAMES = 192, 64
OMITTED = ("<frames omitted>", 0, "...")

KNOWN_FRAMES = (
    ("torch/nn/modules/module.py", "_call_impl", MODULE_CALL),
    ("torch/optim/optimizer.py", "wrapper", OPTIMIZER_STEP),
    ("torch/distributed/optim/optimizer.py", "step", OPTIMIZER_STEP),
    ("torch/autograd/__init__.py", "backward", BACKWARD),
    ("torch/autograd/__init__.py", "grad", BACKWARD),
    ("torch/autograd/graph.py", "_engine_run_backward", BACKWARD),
    ("torch/autograd/function.py", "apply", FUNCTION_BACKWARD),
    ("torch/autograd/function.py", "apply_boxed", FUNCTION_BACKWARD),
    ("torch/nn/parallel/data_parallel.py", "forward", DATA_PARALLEL),
    ("torch/nn/parallel/data_parallel.py", "data_parallel", DATA_PARALLEL),
    ("torch/nn/parallel/parallel_apply.py", "_worker", REPLICA),
    ("torch/_inductor/output_code.py", "__call__", COMPILED_CALL),
    ("torch/export/pt2_archive/_package.py", "__call__", COMPILED_CALL),
)
