import signal


def pytest_configure():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
