"""Passes over the events. Each task reads a few files and needs nothing else, so it can run anywhere."""
