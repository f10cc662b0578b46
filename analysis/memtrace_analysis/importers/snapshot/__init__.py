"""What torch.cuda.memory._dump_snapshot writes."""
