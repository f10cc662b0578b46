"""Runs a test's job in a fork of a process that has imported torch, which saves two to five seconds for each job.

    python -S fork_server.py DIRECTORY SCRIPT [ARGUMENT...]

This client stands in for `python SCRIPT`: the job gets its environment, directory and streams, and it exits as the job
does. It starts a server on first use, which listens in DIRECTORY and exits when that is removed.
"""

import builtins
import fcntl
import gc
import json
import os
import signal
import socket
import sys
import zlib

# Optimizers import dynamo, which takes as long as torch itself.
TORCH = ["torch", "torch._dynamo"]
TRANSFORMERS = ["transformers.models.llama.modeling_llama", "transformers.trainer"]
# The job runs from this line, so that none of this file's frames is on its stack.
SERVER = "exec(__import__('fork_server').serve())"
JOB_VARIABLES = ("TORCH_MEMTRACE", "SIMGPU_", "MEMTRACE_TEST_JOB")
IDLE_SECONDS = 600


def run_client(directory, *argv):
    with open(argv[0]) as script:
        modules = TORCH + TRANSFORMERS if "transformers" in script.read() else TORCH
    key = zlib.crc32(repr((modules, os.environ.get("LD_PRELOAD"))).encode())
    with socket.socket(socket.AF_UNIX) as connection:
        connect(connection, f"{directory}/{key:08x}", modules)
        request = json.dumps({"argv": argv, "directory": os.getcwd(), "environment": dict(os.environ)})
        socket.send_fds(connection, [request.encode() + b"\n"], [0, 1, 2])
        status = int(connection.makefile().readline())
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


def connect(connection, address, modules):
    with open(f"{address}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection.connect_ex(address) == 0:
            return
        import subprocess

        if os.path.exists(address):
            os.unlink(address)
        with socket.create_server(address, family=socket.AF_UNIX) as listener, open(f"{address}.log", "w") as log:
            subprocess.Popen(
                [sys.executable, "-c", SERVER, *modules],
                env={name: value for name, value in os.environ.items() if not name.startswith(JOB_VARIABLES)},
                cwd=os.path.dirname(address),
                stdin=listener,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
            connection.connect(address)


def serve():
    """Returns only in a job's process, with the code to run there."""
    for module in sys.argv[1:]:
        __import__(module)
    gc.freeze()
    listener = socket.socket(fileno=os.dup(0))
    listener.settimeout(1)
    idle_seconds = 0
    while os.path.exists(listener.getsockname()) and idle_seconds < IDLE_SECONDS:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            idle_seconds += 1
            continue
        idle_seconds = 0
        if (child := os.fork()) == 0:
            listener.close()
            if os.fork():  # so that the server has nobody to wait for
                os._exit(0)
            return supervise(connection)
        os.waitpid(child, 0)
        connection.close()
    os._exit(0)


def supervise(connection):
    """Fork the job and report its exit status. If the client is killed first, kill the job and its children."""
    import select

    request, streams, _, _ = socket.recv_fds(connection, 1 << 20, 3)
    while not request.endswith(b"\n"):
        request += connection.recv(1 << 20)
    if (job := os.fork()) == 0:
        connection.close()
        os.setpgid(0, 0)
        return become_job(streams, **json.loads(request))
    while not (ended := os.waitpid(job, os.WNOHANG))[0]:
        if select.select([connection], [], [], 0.02)[0]:
            os.killpg(job, signal.SIGKILL)
            os._exit(1)
    connection.sendall(f"{os.waitstatus_to_exitcode(ended[1])}\n".encode())
    os._exit(0)


def become_job(streams, argv, directory, environment):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["tempfile"].tempdir = None  # or it would keep the server's TMPDIR
    sys.argv, sys.orig_argv, sys.path[0] = argv, [sys.executable, *argv], os.path.dirname(argv[0])
    sys.modules["__main__"].__file__ = argv[0]
    load_backends_at_import_of_torch()
    with open(argv[0], "rb") as script:
        return compile(script.read(), argv[0], "exec")


def load_backends_at_import_of_torch():
    """That is how the recorder starts, and a script may set variables before then."""
    original = builtins.__import__

    def watched(name, *arguments, **options):
        if name.partition(".")[0] in ("torch", "transformers"):
            builtins.__import__ = original
            sys.modules["torch"]._import_device_backends()
        return original(name, *arguments, **options)

    builtins.__import__ = watched


if __name__ == "__main__":
    run_client(*sys.argv[1:])
