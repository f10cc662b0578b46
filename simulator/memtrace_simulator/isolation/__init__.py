"""Runs a command so that it changes none of the user's files and reaches none of their services.

This protects against ordinary scripts, and is no security boundary. It never imports torch.
"""

from memtrace_simulator.isolation.command import IsolatedCommand, describe
from memtrace_simulator.isolation.policy import IsolationUnavailable, Policy

__all__ = ["IsolatedCommand", "IsolationUnavailable", "Policy", "describe"]
