"""Opens a journal's page in the browser, as a file or live."""

import threading
from contextlib import contextmanager

from engine.reports.pages.document import report_html
from engine.reports.pages.server import PageServer


def load(page, history, fragment=""):
    (file := history.folder.path / "report.html").write_text(report_html(history))
    page.goto(file.as_uri() + fragment)


@contextmanager
def serving(folder):
    with PageServer(folder, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
