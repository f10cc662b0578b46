"""Runs a command on a simulated GPU, and says whether it fits."""
