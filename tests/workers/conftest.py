import pytest

from tests.support.model_server import ModelServer
from tests.workers.rig import Rig


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def rig(tmp_path, server):
    return Rig(tmp_path, server)


@pytest.fixture
def quick_retries(monkeypatch):
    """The backoff starts at a millisecond, and not at a second."""
    monkeypatch.setattr("workers.gateway.retries.FIRST_BACKOFF", 0.001)
