"""One module per kind of finding, named for it. `find(context)` gives its findings; most make that with `@rule`."""
