"""The share of a core that `memtrace top` takes in a terminal, beside ranks that each train *llama*."""

import argparse
import contextlib
import os
import pty
import subprocess
import sys
import tempfile
import threading
import time

import machine
import psutil

from support import jobs

PERIODS_S = (30, 30, 120, 30)


def train(ranks):
    """The ranks pause between steps, as they would for a GPU, so that they leave `top` a core."""
    import torch
    import workloads

    def work(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks))
        torch.distributed.init_process_group("gloo")
        torch.cuda.set_device(rank)
        step = workloads.llama()
        while True:
            step()
            torch.distributed.barrier()
            print(flush=True)
            time.sleep(0.1 * ranks)

    for rank in range(ranks):
        torch.multiprocessing.get_context("fork").Process(target=work, args=(rank,)).start()


def measure(ranks, directory):
    """Its share in each period, and its RSS and its pictures a second in the last."""
    with contextlib.ExitStack() as started:
        command = machine.command("top.py", "--train", ranks, directory=directory, gpus=ranks)
        job = subprocess.Popen(command, cwd=directory, env=machine.environment(True), stdout=subprocess.PIPE)
        started.callback(jobs.end, job)
        job.stdout.readline()
        ours, theirs = pty.openpty()
        env = machine.environment(False, TERM="xterm-256color", COLUMNS=80, LINES=24)
        command = [sys.executable, "-m", "memtrace_analysis", "top"]
        top = subprocess.Popen(command, cwd=directory, env=env, stdin=theirs, stdout=theirs)
        started.callback(jobs.end, top)
        pictures, shares, process = [], [], psutil.Process(top.pid)

        def count_pictures():
            while True:
                pictures.extend([time.monotonic()] * os.read(ours, 1 << 16).count(b"\x1b[H"))

        threading.Thread(target=count_pictures, daemon=True).start()
        for seconds in PERIODS_S:
            before, began = sum(process.cpu_times()[:2]), time.monotonic()
            time.sleep(seconds)
            shares.append((sum(process.cpu_times()[:2]) - before) / seconds)
        return shares, process.memory_info().rss, sum(each > began for each in pictures) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 8])
    parser.add_argument("--train", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        return train(arguments.train)
    print(machine.describe(), f"\nperiods of {PERIODS_S} s, the first with its start")
    for ranks in arguments.ranks:
        with tempfile.TemporaryDirectory() as directory:
            shares, rss, rate = measure(ranks, directory)
        print(f"  {ranks} ranks: {', '.join(f'{share:.1%}' for share in shares)}; {rss >> 20} MiB, {rate:.2f} a second")
    return None


if __name__ == "__main__":
    main()
