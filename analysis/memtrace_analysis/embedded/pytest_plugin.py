"""The marker `memtrace`. pytest loads this into every suite, so it imports nothing until a test has the marker."""

from typing import Any


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers",
        "memtrace(max_peak=None, max_leak=None): fail if the test's tensors peak above a size such as '2GiB', or if "
        "it leaks more than a size. With no arguments, fail on any leak.",
    )


def pytest_runtest_setup(item: Any) -> None:
    if (marker := item.get_closest_marker("memtrace")) is not None:
        from memtrace_analysis.embedded.marked_tests import watch

        watch(item, marker)
