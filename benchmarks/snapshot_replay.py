"""The least that finds the holders at the peak in the snapshot that snapshot_worker.py has just written."""

import json
import pickle
from collections import Counter


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"a snapshot has no need of {module}.{name}")


with open("snapshot.pickle", "rb") as file:
    history = PlainUnpickler(file).load()["device_traces"][0]

total = peak = peak_index = 0
for index, entry in enumerate(history):
    total += entry["size"] * {"alloc": 1, "free_requested": -1}.get(entry["action"], 0)
    if total > peak:
        peak, peak_index = total, index

live = {}
for entry in history[: peak_index + 1]:
    if entry["action"] == "alloc":
        live[entry["addr"]] = entry
    elif entry["action"] == "free_requested":
        live.pop(entry["addr"], None)

holders = Counter()
for entry in live.values():
    frames = (frame for frame in entry["frames"] if frame["filename"].endswith(".py"))
    frame = next((frame for frame in frames if "site-packages" not in frame["filename"]), None)
    holders[f"{frame['filename']}:{frame['line']}" if frame else "no line"] += entry["size"]
print(json.dumps(holders))
