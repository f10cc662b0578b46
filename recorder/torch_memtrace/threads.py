"""The recorder's background threads."""

import signal
import threading
from collections.abc import Callable


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    """Start a daemon thread that takes no signals, so that they reach the job's threads as they did before."""
    thread = threading.Thread(target=work, name=f"memtrace-{name}", daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread
