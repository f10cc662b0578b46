"""The present state of a run, from its writers' summaries: `memtrace top`, and the peaks of `memtrace runs`."""
