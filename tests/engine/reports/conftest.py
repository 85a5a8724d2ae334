import shutil

import pytest
from playwright import sync_api

from tests.support.parts import need_program


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. It lasts one module, since Playwright's event loop would upset trio's."""
    program = shutil.which("chromium-browser") or need_program("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    sync_api.expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser):
    """A tab that fails the test on any script error, or any breach of the page's policy."""
    tab, faults = browser.new_page(), []
    tab.set_default_timeout(60_000)
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield tab
    tab.close()
    assert faults == []
