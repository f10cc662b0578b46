"""The writer: a process beside each recorded one, which turns what that puts in shared memory into files.

Only codes.py, channel.py and spawn.py are also imported by the job.
"""
