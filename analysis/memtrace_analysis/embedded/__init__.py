"""Answers given inside other programs: at the end of a failed job, in a notebook, and in pytest."""
