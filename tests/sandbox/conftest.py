import pytest

from sandbox import egress
from tests.sandbox.forms import CONFINED, CONTAINERS, EVERY, sandbox_of


@pytest.fixture(params=EVERY)
def any_form(request):
    return request.param


@pytest.fixture(params=CONFINED)
def form(request):
    """One that confines the host's own programs."""
    return request.param


@pytest.fixture
async def any_sandbox(any_form):
    return await sandbox_of(any_form)


@pytest.fixture(params=[*CONFINED, *CONTAINERS])
async def sandbox(request):
    return await sandbox_of(request.param)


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
