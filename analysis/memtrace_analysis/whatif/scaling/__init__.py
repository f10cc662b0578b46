"""Which blocks grow with the batch or the sequence, and with what power of it."""
