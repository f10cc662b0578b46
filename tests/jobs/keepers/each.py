"""Runs each script given as NAME:GIB[:ARGUMENT...] in a forked child, as a run of its own, on that much of a GPU.

Importing torch and Transformers costs more than all of them.
"""

import json
import multiprocessing
import os
import sys
import types
from pathlib import Path

import torch
import torch._dynamo  # every optimizer imports it

import torch_memtrace


def run_scenario(scenario):
    name, gib, *arguments = scenario.split(":")
    os.environ["TORCH_MEMTRACE_DIR"] = f"runs/{scenario}"
    sys.argv = [str(next(Path(__file__).parents[1].glob(f"*/{name}.py"))), *arguments]
    torch_memtrace.start()
    if float(gib):
        torch.cuda.set_per_process_memory_fraction(float(gib) * 2**30 / torch.cuda.mem_get_info()[1])
    try:
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(compile(Path(sys.argv[0]).read_text(), sys.argv[0], "exec"), vars(main))
    finally:
        print(
            "TRUTH",
            json.dumps(
                {
                    "scenario": scenario,
                    "finished": sys.exc_info()[0] is None,
                    "peak": torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None,
                }
            ),
            flush=True,
        )


torch_memtrace.start()
torch_memtrace.stop()
for scenario in sys.argv[1:]:
    if scenario.startswith(("serving_cache", "llama_", "gen_job", "seq_len_")):
        from transformers import LlamaForCausalLM, Trainer  # noqa: F401
    if scenario.startswith("peft_"):
        import peft  # noqa: F401
        from transformers import LlamaForCausalLM  # noqa: F401
    child = multiprocessing.get_context("fork").Process(target=run_scenario, args=(scenario,))
    child.start()
    child.join()
