"""Runs Python on what behaves as an older or a smaller kernel: `python restricted.py SCRIPT [ARGUMENT...]`.

There are no pidfds, as before Linux 5.3, so nothing tells the exit status of a process that its parent has collected.
Pages of shared memory cannot be given back, as under gVisor.
"""

import ctypes
import errno
import mmap
import os
import sys

ALLOW, FAIL, EQUALS = 0x7FFF0000, 0x50000 | errno.ENOSYS, 4


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("values", ctypes.c_uint64 * 2))


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for call, conditions in {b"pidfd_open": [], b"madvise": [Comparison(2, EQUALS, (mmap.MADV_REMOVE, 0))]}.items():
    number, array = seccomp.seccomp_syscall_resolve_name(call), (Comparison * len(conditions))(*conditions)
    assert seccomp.seccomp_rule_add_array(rules, FAIL, number, len(conditions), array) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
