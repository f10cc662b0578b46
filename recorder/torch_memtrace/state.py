"""This process's current recording. Hooks are never removed, so each checks here whether it has work to do."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torch_memtrace.probe.interface import Probe
    from torch_memtrace.recording import Recording

recorder: "Recording | None" = None  # only between start and stop
last_probe: "Probe | None" = None  # kept after stop, so that it is told when a region ends
