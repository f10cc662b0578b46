"""The relations that Python makes from a run's files. Every other one is a file under queries/views/."""
