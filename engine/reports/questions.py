"""The workers' questions that wait for a person."""

from collections.abc import Iterator

from engine.journal.state import RunState
from engine.reports.styled import Row, bold, dim
from engine.text import one_line, printable

_MOST_QUESTIONS = 10


def open_questions(state: RunState) -> dict[str, str]:
    """Return each question that has no answer, by its task's id."""
    return {task.id: task.open_question for task in state.tasks.values() if task.open_question}


def question_rows(state: RunState) -> Iterator[Row]:
    """Yield the last screen's rows. A question is shown whole, since it must be answered."""
    waiting = open_questions(state)
    for name, question in list(waiting.items())[:_MOST_QUESTIONS]:
        yield "question", ["from the worker of ", bold(one_line(name, 60))]
        for line in printable(question).splitlines():
            yield "", [dim("| "), line]
    if len(waiting) > _MOST_QUESTIONS:
        yield "", [dim(f"and {len(waiting) - _MOST_QUESTIONS} more: engine status --json")]
