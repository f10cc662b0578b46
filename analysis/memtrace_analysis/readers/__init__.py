"""Turn what is on disk into tables."""
