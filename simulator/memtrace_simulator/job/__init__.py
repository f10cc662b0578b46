"""What runs inside each process of a dry run."""
