"""What the simulator takes for granted."""

from memtrace_simulator.machine import Machine

PARAMETERS = Machine()
CREATES_CONTEXT = {
    "torch.cuda.get_device_properties(0)": False,
    "torch.cuda.memory_allocated()": False,
    "torch.cuda.current_stream()": True,
    "torch.cuda.empty_cache()": False,
    "torch.cuda.set_device(0)": True,
    "torch.cuda.mem_get_info()": True,
    "torch.cuda.synchronize()": True,
    "torch.cuda.Stream()": True,
    "torch.cuda.Event().record()": True,
    "torch.empty(1, device='cuda')": True,
    "torch.empty(1, pin_memory=True)": True,
}
