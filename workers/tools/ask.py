"""The `ask` tool. It ends the session with the last message that any backend can give."""

from collections.abc import Iterable
from contextlib import suppress

from workers.wire.jsontext import clean, decode_strictly
from workers.wire.messages import Call, Result, ToolSpec

ASK = ToolSpec(
    "ask",
    "Ask the person who runs this mission for a fact or a decision that you cannot find. "
    "You stop until they answer, and keep your files.",
    {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "All that they need in order to answer."}
        },
        "required": ["question"],
    },
)


def acknowledge(call: Call) -> Result:
    if not _question_of(call):
        return Result(call.id, call.name, "Error: `question` must be some text.", failed=True)
    return Result(call.id, call.name, "The question was passed on. The answer comes as a message.")


def questions_in(calls: Iterable[Call]) -> str:
    """Return the questions of one turn's calls as one text, which is empty if there are none."""
    return "\n\n".join(filter(None, (_question_of(c) for c in calls if c.name == ASK.name)))


def _question_of(call: Call) -> str:
    with suppress(ValueError):
        match decode_strictly(call.arguments):
            case {"question": str(question)}:
                return clean(question).strip()
    return ""
