"""Recognises a tool call that a model wrote as text, since its server did not parse it as one.

Such a call is never run: it may as well be a quotation of something that the model read.
"""

import re
from collections.abc import Collection

from workers.answers import without_fence
from workers.wire.jsontext import decode_object

# How the chat templates of open models begin a call.
_OPENING = r"""
    (?: <(?:tool_calls?|tool_use|function_calls?)> | \[TOOL_CALLS\] | <\|python_tag\|> )
        \s*+ (?: [{\[] | <[a-z] | [\w.-]++ [({\[<\n] )
    | <function=[\w.-]++>
    | <invoke\ name=
    | <[|\uff5c]tool[_\u2581]calls?(?:_section)?(?:[_\u2581]begin)?[|\uff5c]> \s*+ [{\[<]
"""
# Code comes first, so that an opening inside it is passed over.
_CODE_OR_CALL = re.compile(
    rf"""
    (?P<fence>```|~~~) (?s:.*?) (?:(?P=fence)|\Z)
    | `[^`\n]*+`
    | (?P<on_own_line> ^[ ]{{0,3}} (?:{_OPENING}) )
    | (?P<after_sentence> [.:!?][ ]?+ (?:{_OPENING}) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_CALL_ENDINGS = (">", "}", "]")


def is_written_call(text: str, tools: Collection[str]) -> bool:
    """Whether a message is meant as a call of a tool, and does not merely speak of one."""
    text = without_fence(text).strip()
    whole = decode_object(text.encode())
    if whole is not None:
        has_arguments = "arguments" in whole or "parameters" in whole
        return has_arguments and str(whole.get("name")) in tools
    for found in _CODE_OR_CALL.finditer(text):
        if found["on_own_line"]:
            return True
        if found["after_sentence"] and text.endswith(_CALL_ENDINGS):
            return True
    return False
