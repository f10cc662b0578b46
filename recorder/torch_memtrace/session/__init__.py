"""Starts and stops recording in a process, and prints the closing lines."""
