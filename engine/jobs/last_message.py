"""Reads how a worker's session ended: with work to judge, a question, or neither."""

import re

from engine.journal.failures import Failure
from engine.text import Mask, one_line
from workers import Outcome

_LONGEST_QUESTION = 3000
_NO_MORE_QUESTIONS = "You may ask no more questions. Decide for yourself, and say what you assumed."
_EMPTY_QUESTION = "Your last message had `QUESTION:`, and no question after it."


def question_in(outcome: Outcome, mask: Mask) -> str:
    """Return the question that a session ended with, or "" if there is none."""
    if outcome.status != "completed":
        return ""
    question = _text_after("QUESTION:", mask(outcome.text)) or ""
    return question if len(question) <= _LONGEST_QUESTION else f"{question[:_LONGEST_QUESTION]}…"


def awaiting_answer(question: str) -> Failure:
    return Failure("awaiting_answer", f"the worker asks: {one_line(question, 600)}")


def own_failure(outcome: Outcome, mask: Mask, questions_left: int | None) -> Failure | None:
    """Return why the worker did not hand in its work, if it did not.

    `questions_left` is None for a worker without `ask`, whose `QUESTION:` is ordinary text.
    """
    if outcome.status != "completed":
        reason = f"the worker did not finish: {mask(outcome.reason)}"
        return Failure("worker_unfinished", one_line(reason, 600), reason)
    text = mask(outcome.text)
    question = None if questions_left is None else _text_after("QUESTION:", text)
    if question == "":
        return Failure("worker_unfinished", "the worker asked an empty question", _EMPTY_QUESTION)
    if question and questions_left:
        return awaiting_answer(question)
    if question:
        reason = f"the worker has no questions left, and asked: {one_line(question, 600)}"
        return Failure("worker_unfinished", reason, _NO_MORE_QUESTIONS)
    if (why := _text_after("CANNOT DO:", text)) is not None:
        why = one_line(why, 600) or "no reason given"
        return Failure("worker_gave_up", f"the worker says that it cannot be done: {why}")
    return None


def _text_after(marker: str, message: str) -> str | None:
    """Return what follows a marker that begins the message or, after a log, its last line."""
    opening = re.match(rf"\W*{marker}(?:\*\*(?=\s))?(.*)", message, re.DOTALL)
    found = opening or re.match(rf"{marker}(.*)", message.rstrip().rpartition("\n")[2])
    return found[1].strip() if found else None
