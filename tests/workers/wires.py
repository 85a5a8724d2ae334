"""What the tests that run on every wire share."""

import base64

APIS = ("chat", "responses", "anthropic", "gemini")
COMPLETED = ("completed", None)
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF\n"


def extends(request, earlier):
    """Byte for byte, up to the end of the earlier one's messages."""
    return request.body.startswith(earlier.body[: earlier.body.rindex(b"]")])


def is_fold(request):
    return not request.tools
