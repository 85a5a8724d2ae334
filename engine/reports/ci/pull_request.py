"""A pull request's title and body. The body is the summary, between two hidden marks."""

import os
import re

from engine.journal.state import RunState
from engine.reports.ci.markdown import unlinked
from engine.reports.ci.summary import summary_markdown
from engine.reports.history import History
from engine.text import one_line

# No quoted text can stand at the start of a line, so none can pass for a mark.
_OURS = re.compile(r"^<!-- engine: begin.*?^<!-- engine: end -->", re.MULTILINE | re.DOTALL)


def title_of(state: RunState) -> str:
    return unlinked(one_line(state.title))


def body_of(history: History, earlier: str, closes: int | None) -> str:
    """Return the body that replaces `earlier`. What people wrote outside the marks stays."""
    job, address = _ci_job()
    parts = [  # By the job in the first mark, the CI examples find the run to revise.
        f"<!-- engine: begin, job {job} -->" if job else "<!-- engine: begin -->",
        summary_markdown(history, is_local=False).strip(),
        f"[The CI job]({address}) has that folder as an artifact." if address else "",
        "<!-- engine: end -->",
    ]
    ours = "\n\n".join(filter(None, parts))
    body, found = _OURS.subn(lambda _: ours, earlier, count=1)
    if not found:
        body = f"{earlier}\n\n{ours}".lstrip()
    closing = f"Closes #{closes}"
    if closes and closing not in body.splitlines():
        body = f"{body.rstrip()}\n\n{closing}\n"
    return body


def _ci_job() -> tuple[str, str]:
    """Return the id and address of the GitHub workflow run or GitLab job that this is, or ""."""
    env = os.environ
    if run := env.get("GITHUB_RUN_ID"):
        project = f"{env.get('GITHUB_SERVER_URL')}/{env.get('GITHUB_REPOSITORY')}"
        return run, f"{project}/actions/runs/{run}"
    return env.get("CI_JOB_ID", ""), env.get("CI_JOB_URL", "")
