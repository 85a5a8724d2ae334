"""What `engine revise` is asked for."""

from collections.abc import Sequence
from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Request:
    """With nothing set, the branch's newer commits are taken in and the change is gated again."""

    text: str = ""
    merge: str | None = None  # a ref, which becomes the base
    mission: Path | None = None
    commits: Sequence[str] = ()  # more to merge in, as if they were on the branch
    pull_request: int | None = None  # the number of the one that `text` came from
    repo: Path | None = None  # a clone, in place of the parent's repository
