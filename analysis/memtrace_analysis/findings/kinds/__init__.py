"""One module per kind of finding, named for it, with a function `find(case)` that yields its findings."""
