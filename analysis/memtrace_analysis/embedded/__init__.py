"""Answers where people already are: at the end of a failed job, in a notebook, and in pytest."""
