import pytest

from driftlab.runtime.models import http
from tests.support.calls import FORMATS, format_id


@pytest.fixture(params=FORMATS, ids=format_id)
def wire(request):
    """The settings of each wire format, streamed and not."""
    return request.param


@pytest.fixture(autouse=True)
def empty_folder_and_short_waits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(http, "_FIRST_BACK_OFF_SECONDS", 0.001)
