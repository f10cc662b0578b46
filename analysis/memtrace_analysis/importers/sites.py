"""Intern the frames and sites of an imported process, and tell the user's code from the rest."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

from memtrace_analysis.importers.limits import MAX_FRAMES, too_large

_TORCH_PARTS = "nn|optim|autograd|distributed|cuda|utils|amp|fx|jit|profiler|func|export|_\\w+|functional|serialization"
_LIBRARY_FILE = re.compile(
    rf"(^|/)(site|dist)-packages/|/lib(64)?/python3[.\d]*t?/|(^|/)torch/({_TORCH_PARTS})(/|\.py)"
    r"|/torchinductor_|^<(frozen |built-in |eval_with_key>|fx_)"
    r"|^[a-z]:/(.*/)?(python[\d.]*|cpython-[^/]*|\w*conda\d?|miniforge\d?|envs/[^/]+)/lib/",
    re.IGNORECASE,
)
# The profiler cuts sys.path from file names, which leaves only the package's name to go by.
_PACKAGES = sys.stdlib_module_names | {
    "accelerate", "apex", "bitsandbytes", "datasets", "deepspeed", "diffusers", "einops", "fairscale", "flash_attn",
    "hydra", "ipykernel", "IPython", "lightning", "lightning_fabric", "numpy", "peft", "pytorch_lightning", "ray",
    "timm", "torch", "torchaudio", "torchmetrics", "torchvision", "tqdm", "transformer_engine", "transformers",
    "triton", "trl", "typing_extensions", "vllm", "xformers",
}  # fmt: skip


def is_user_file(file: str) -> bool:
    path = file.replace("\\", "/")
    return not _LIBRARY_FILE.search(path) and path.partition("/")[0].removesuffix(".py") not in _PACKAGES


class Site(NamedTuple):
    """The columns of `sites` that another format can fill."""

    stack: tuple[int, ...] = ()
    op: str | None = None
    phase: str | None = None
    module: str | None = None
    module_class: str | None = None
    backward_node: str | None = None
    collective: str | None = None
    region: str | None = None


class Sites:
    def __init__(self) -> None:
        self._frames: dict[tuple[str, int, str], int] = {}
        self._sites: dict[Site, int] = {}
        self.building_graphs: set[int] = set()  # sites whose blocks a backward pass was seen to free

    @property
    def has_frames(self) -> bool:
        return bool(self._frames)

    def frame_id(self, file: str, line: int, function: str) -> int:
        if len(self._frames) > MAX_FRAMES:
            raise too_large(f"has more than {MAX_FRAMES:,} different stack frames")
        return self._frames.setdefault((file, line, function), len(self._frames) + 1)

    def site_id(self, site: Site) -> int:
        if site.phase == "zero_grad":  # it helps to recognise gradients, and is no phase of the trace format
            site = site._replace(phase="other")
        return self._sites.setdefault(site, len(self._sites) + 1)

    def frame_rows(self) -> list[dict[str, Any]]:
        used = {frame_id for site in self._sites for frame_id in site.stack}
        return [
            {"frame_id": frame_id, "file": file, "line": line, "function": function, "is_user": is_user_file(file)}
            for (file, line, function), frame_id in self._frames.items()
            if frame_id in used
        ]

    def site_rows(self) -> list[dict[str, Any]]:
        return [
            site._asdict() | {"site_id": site_id, "builds_graph": site_id in self.building_graphs or None}
            for site, site_id in self._sites.items()
        ]
