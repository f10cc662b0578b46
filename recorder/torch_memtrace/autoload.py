"""The `torch.backends` entry point, which every `import torch` calls, traced or not.

An exception here would abort that import, and so would importing torch at the top of this file.
"""


def autoload() -> None:
    import os

    if not (os.environ.get("TORCH_MEMTRACE") or os.environ.get("PYTHON_TORCH_MEMTRACE")):
        return
    try:
        from torch_memtrace.environment import launch, settings

        launch.unpack_settings()
        if not settings.enabled() or launch.is_torch_utility():
            return
        if launch.is_launcher():
            from torch_memtrace.session import launcher

            launcher.watch()
        else:
            from torch_memtrace.session import lifecycle

            # A spawned child may turn out to be a loader's worker, which needs no writer.
            lifecycle.start(late=False, at_once=not launch.is_being_spawned())
    except Exception as error:
        from torch_memtrace.common.guarding import belongs_to_job
        from torch_memtrace.common.messages import print_once

        if belongs_to_job(error):
            raise
        print_once(f"not recording: {type(error).__name__}: {error}")
