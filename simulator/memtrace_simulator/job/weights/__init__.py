"""Keeps a model's weights from being downloaded, read, or computed on the CPU. Only their shapes and dtypes matter."""

from memtrace_simulator.job.weights import downloads, imports, placeholders, reading, torch_hub


def install() -> None:
    placeholders.install()
    torch_hub.install()
    downloads.explain_unloadable_files()
    imports.after_import("safetensors", reading.patch)
    imports.after_import("huggingface_hub.file_download", downloads.patch_file_download)
    imports.after_import("huggingface_hub._snapshot_download", downloads.patch_snapshot_download)
