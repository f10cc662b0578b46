"""One page, offered as a file (report.py) and as a service (service/)."""
