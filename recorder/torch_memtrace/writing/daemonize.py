"""The writer's entry point. The job waits until it has forked, so it imports almost nothing before then."""

import ctypes
import os
import sys

_WRITER_PID_AT = 35 * 8  # channel.WRITER_PID
_PR_SET_NAME = 15


def main() -> None:
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    os.setsid()
    sys.path[:] = [*sys.path[1:], *os.environ["_TORCH_MEMTRACE_PATH"].split(os.pathsep)]
    from torch_memtrace.writing.job import Job

    job = Job(int(sys.argv[-1]))  # while it is sure to be alive
    ctypes.CDLL(None).prctl(_PR_SET_NAME, sys.argv[-2].encode())  # by which a job that adopts the writer knows it
    if writer := os.fork():
        os.pwrite(0, writer.to_bytes(8, sys.byteorder), _WRITER_PID_AT)
    else:
        from torch_memtrace.writing import main_loop

        os.chdir("/")
        main_loop.run(job)
    os._exit(0)


if __name__ == "__main__":
    main()
