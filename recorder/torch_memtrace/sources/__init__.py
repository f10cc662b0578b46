"""One file for each thing that the recorder observes from Python."""
