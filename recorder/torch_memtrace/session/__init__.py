"""Starts and stops recording in a process, and knows which run it belongs to."""
