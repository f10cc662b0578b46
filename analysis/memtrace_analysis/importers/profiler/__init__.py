"""What torch.profiler writes."""
