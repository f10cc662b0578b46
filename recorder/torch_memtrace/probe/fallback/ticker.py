"""Has the main thread call a function a few times a second, between two instructions, as it runs signal handlers.

The native probe does that from its callbacks. Here it takes a thread, but one that Python does not know and that runs
no bytecode, so that it is not listed, joined or patched, and no finalizer runs on it. It is started once CUDA is, whose
driver has threads of its own.
"""

import ctypes
import signal
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import repeat

from torch_memtrace.common.patching import hide_from_compiler

_PAUSE_US = 200_000
_libc = ctypes.CDLL(None)


class Ticker:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._turn = (ctypes.c_long * 8)()  # a sem_t: one call at a time, since the main thread may be away for hours
        _libc.sem_init(self._turn, 0, 1)
        # As a pending call, PyObject_IsTrue runs __bool__, and passes on what a signal handler raises in it.
        call = repeat(ctypes.pythonapi.PyObject_IsTrue), repeat(ctypes.py_object(self))
        ticks = zip(
            map(_libc.sem_wait, repeat(self._turn)),
            map(_libc.usleep, repeat(_PAUSE_US)),
            map(ctypes.pythonapi.Py_AddPendingCall, *call),
            strict=False,
        )
        self._loop = ctypes.CFUNCTYPE(None)(partial(deque, ticks, 0))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # the thread never ends
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
        try:
            _libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, self._loop, None)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def __bool__(self) -> bool:
        try:
            self._work()
        except RecursionError:  # the job is near its limit
            pass
        finally:
            _libc.sem_post(self._turn)
        return False


hide_from_compiler(Ticker.__bool__)
