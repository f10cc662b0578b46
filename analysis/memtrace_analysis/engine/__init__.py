"""SQL over a run. docs/engine.md follows a question through it."""
