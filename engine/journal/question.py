"""A worker's question, which outlasts the run that it was asked in."""

import attrs


@attrs.frozen
class Question:
    """What a worker stopped to ask, or why it gave up. The next thing said is its answer."""

    text: str
    attempt: int
    position: int  # that its answer has, or will have, in the task's `said`
    gave_up: bool = False
