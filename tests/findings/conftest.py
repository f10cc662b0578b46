def pytest_configure(config):
    config.addinivalue_line("markers", "soak: the long tests that `make soak` runs")
