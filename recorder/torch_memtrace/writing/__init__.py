"""The writer: a process beside each recorded one, which turns what that puts in shared memory into files.

The job imports nothing from here.
"""
