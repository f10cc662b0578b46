"""The `torch.backends` entry point, which every `import torch` calls, traced or not.

An exception here would abort that import, and so would importing torch at the top of this file.
"""


def autoload() -> None:
    import os

    if not os.environ.get("TORCH_MEMTRACE"):
        return
    try:
        from torch_memtrace import launch, settings

        if not settings.enabled() or launch.is_torch_utility():
            return
        if launch.is_launcher():
            from torch_memtrace import launcher

            launcher.watch()
        else:
            from torch_memtrace import session

            session.start(at_import=True)
    except Exception as error:
        from torch_memtrace.messages import say

        say(f"not recording: {type(error).__name__}: {error}")
