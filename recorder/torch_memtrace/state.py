"""What is recording this process. Hooks stay installed for good, and look here."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torch_memtrace.probe.interface import Probe
    from torch_memtrace.session.recorder import Recorder

recorder: "Recorder | None" = None  # only between start and stop
last_probe: "Probe | None" = None  # also after stop, so that it hears of a region's end
