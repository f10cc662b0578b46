"""Recording without the native probe, from the history that PyTorch itself can keep."""
