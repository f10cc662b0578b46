"""A single-threaded job leaves cyclic objects whose __del__ closes an sqlite3 connection."""

import gc
import sqlite3
import threading
import time

import torch

foreign_threads, errors = set(), set()


class Lookup:
    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.callback = self.__del__  # a cycle, so only the collector frees it

    def __del__(self):
        if threading.current_thread() is not threading.main_thread():
            foreign_threads.add(threading.current_thread().name)
        try:
            self.connection.close()
        except sqlite3.Error as error:
            errors.add(type(error).__name__)


for _ in range(1000):
    Lookup()
    torch.ones(64, 64).sum()
    time.sleep(0.001)
gc.collect()

print("finalizers on other threads:", sorted(foreign_threads))
print("errors on closing:", sorted(errors))
raise SystemExit(1 if foreign_threads else 0)
