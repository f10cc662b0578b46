"""Predict a changed job's memory: edit the recorded blocks, and run them through a model of PyTorch's allocator."""
