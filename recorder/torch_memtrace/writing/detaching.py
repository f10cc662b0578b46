"""The writer's first moments, for which the job waits. So it imports next to nothing."""

import os
import sys

from torch_memtrace.writing.job import Job

_WRITER_PID_AT = 35 * 8  # channel.WRITER_PID


def main() -> None:
    os.chdir("/")
    os.setsid()
    job = Job(int(sys.argv[-1]))  # while it is sure to be alive
    if writer := os.fork():
        os.pwrite(0, writer.to_bytes(8, sys.byteorder), _WRITER_PID_AT)
    else:
        from torch_memtrace.writing.following import follow

        follow(job)
    os._exit(0)
