import pytest

from sandbox import egress
from tests.sandbox.forms import CONFINED, EVERY, sandbox_of


@pytest.fixture(params=EVERY)
def any_form(request):
    return request.param


@pytest.fixture(params=CONFINED)
def form(request):
    return request.param


@pytest.fixture
async def any_sandbox(any_form):
    return await sandbox_of(any_form)


@pytest.fixture
async def sandbox(form):
    return await sandbox_of(form)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def lookups(monkeypatch):
    """Every name leads to loopback, but for those under `.far.test`, which do not resolve."""
    asked = []

    async def resolve(host, port):
        asked.append(host)
        return [] if host.endswith(".far.test") else ["127.0.0.1"]

    monkeypatch.setattr(egress, "_resolve", resolve)
    return asked
