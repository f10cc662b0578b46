"""The errors that a user can cause and mend."""


class MemtraceError(Exception):
    """Bad usage or unreadable input. The message names the cause and the remedy; commands exit with 2."""
