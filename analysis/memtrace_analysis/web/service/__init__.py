"""The analysis service: the page with the trace behind it, and a JSON API."""
