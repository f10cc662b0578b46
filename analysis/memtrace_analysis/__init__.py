"""Read memtrace traces and answer questions about them."""
