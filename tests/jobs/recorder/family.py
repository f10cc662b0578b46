"""mp.spawn ranks with loader workers, forks, threads and a daemon thread that is still allocating at exit."""

import os
import sys
import threading
import time

import psutil
import torch
import torch.distributed as dist
import truth
from torch.utils.data import DataLoader


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        time.sleep(0.3)
        return torch.tensor(os.getpid())


def churn():
    while True:
        torch.UntypedStorage(100)
        time.sleep(0)


def work(index):
    rank = 1 - index  # the process group, not the order of starting, decides
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    ballast = torch.ones((100 + rank) << 20, dtype=torch.uint8)
    method = "fork" if rank else "spawn"
    workers = {int(pid) for pid in DataLoader(Slow(), num_workers=2, multiprocessing_context=method)}
    for _ in range(10):
        if (child := os.fork()) == 0:
            torch.ones(777)
            os._exit(0)
        os.waitpid(child, 0)
    dist.barrier()
    dist.destroy_process_group()
    memory = psutil.Process().memory_full_info()
    truth.tell(rank=rank, workers=sorted(workers), rss=memory.rss, ballast=ballast.nbytes)
    work.keep = ballast
    if rank:
        raise ValueError("rank one gives up")  # raises


if __name__ == "__main__":
    for process in torch.multiprocessing.start_processes(
        work, nprocs=2, start_method=sys.argv[1], join=False
    ).processes:
        process.join()
    if os.fork() == 0:
        sys.exit()  # runs the handlers that it inherited
    os.wait()
    last = torch.empty(6001, dtype=torch.uint8)
    threading.Thread(target=churn, daemon=True).start()
