"""What a tool's call comes to: its output, or an error that goes back to the model."""

import attrs

from workers.attachments import Attachment
from workers.wire.jsontext import clean
from workers.wire.messages import Call, Result


@attrs.frozen
class Output:
    text: str
    media: tuple[Attachment, ...] = ()
    failed: bool = False  # the tool did its work, and the text says what went wrong


class ToolError(Exception):
    """Goes back to the model as the call's result. The session goes on."""


def failed(call: Call, why: str) -> Result:
    """Return the result of a call that could not be carried out."""
    return Result(call.id, call.name, f"Error: {clean(why)}", failed=True)
