"""`engine pr`: pushes a run's branch, and opens or updates its pull request."""

import sys
from argparse import Namespace

import trio

from engine.cli.output import at_worst_a_warning, show
from engine.forges.publish import Wishes, publish
from engine.journal.folder import RunFolder
from engine.reports.history import History
from engine.reports.styled import Styled


def pr(arguments: Namespace) -> int:
    wishes = Wishes(
        is_draft=arguments.draft,
        target=arguments.base,
        closes=arguments.closes,
        repo=arguments.repo,
    )
    published = trio.run(publish, History(RunFolder.find(arguments.folder)), wishes)
    if published is None:
        show(["Nothing changed, so there is no pull request."], sys.stderr)
        return 0
    show(([Styled("warning", "yellow"), f": {each}"] for each in published.warnings), sys.stderr)
    done = "Opened" if published.is_new else "Updated"
    show([f"{done} the {'draft ' if published.request.is_draft else ''}pull request."], sys.stderr)
    with at_worst_a_warning():
        show([published.request.url])
    return 0
