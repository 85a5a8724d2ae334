"""What becomes of a task whose attempt left the same files and the same failure as an earlier one.

Without a ladder it ends. With one it climbs, and from the last rung it starts over, once.
"""

from typing import Literal

from engine.journal.state import TaskState


def repeats_itself(task: TaskState, signature: str | None) -> bool:
    earlier = {each.signature for each in task.attempts_since_retry}
    return signature is not None and signature in earlier


def way_out(
    task: TaskState, rungs: int, last_attempt: int
) -> Literal["climb", "start_over", "end"]:
    """Return what follows the task's open attempt, which is stuck."""
    attempt = task.attempts + 1
    if rungs == 1 or attempt >= last_attempt:
        return "end"
    if attempt < rungs:
        return "climb"
    has_started_over = any(each.start_over for each in task.attempts_since_retry)
    return "end" if has_started_over else "start_over"
