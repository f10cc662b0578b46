"""Write a trace for other tools, one file per format. Each `export` returns notes on what it left out."""
