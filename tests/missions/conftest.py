import pytest

from missions import unbuilt


@pytest.fixture(autouse=True)
def every_key_is_built(monkeypatch):
    """These tests are of the file format, whatever part of it the engine honours."""
    monkeypatch.setattr(unbuilt, "UNBUILT", ())
