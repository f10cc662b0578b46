"""Helpers and constants that every other part uses."""
