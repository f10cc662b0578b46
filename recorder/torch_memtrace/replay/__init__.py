"""What the fallback and the importers both need to rebuild blocks from the history that PyTorch keeps."""
