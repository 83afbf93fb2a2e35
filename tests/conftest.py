import signal

import pytest


def pytest_configure():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    """`driftlab view` saves pages, which must not land among the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFTLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
