"""One module for each change. Each turns a history into that of the changed job."""
