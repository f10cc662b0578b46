"""Values in words: sizes, names, sentences and tables. Nothing here reads a trace."""
