"""Starts three threads, and ends by joining every other thread of threading.enumerate()."""

import threading

import torch

results = {}


def work(number):
    results[number] = int(torch.full((64, 64), number).sum())


for number in range(3):
    threading.Thread(target=work, args=(number,)).start()

print("joining", flush=True)
for thread in threading.enumerate():
    if thread is not threading.current_thread():
        thread.join()
print("done", sorted(results.items()))
