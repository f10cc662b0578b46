"""The C++ hot path, and how it is built, cached and loaded."""
