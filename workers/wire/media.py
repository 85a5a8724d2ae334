"""Images and PDF in a request: how they are written, and what they count for."""

import base64
import binascii
import functools
import re

from workers.attachments import PDF, Attachment, media_type_of

_IMAGE_TOKENS = 1600  # providers scale a large image down to about this
_PAGE_TOKENS = 2500  # a page is read both as text and as an image
_BYTES_A_PAGE = 20_000
_PAYLOAD = re.compile(rb'":"(?:data:[\w/+-]+;base64,)?((?:iVBOR|/9j/|R0lGO|UklGR|JVBER)[^"\\]*)"')


def in_base64(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data).decode()


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{in_base64(attachment)}"


def media_tokens(data: bytes) -> int:
    if media_type_of(data) != PDF:
        return _IMAGE_TOKENS
    pages = len(re.findall(rb"/Type\s*/Page\b", data))  # none, if its objects are compressed
    return _PAGE_TOKENS * (pages or 1 + len(data) // _BYTES_A_PAGE)


def with_stand_ins(part: bytes) -> bytes:
    """A part of a request, with each file replaced by filler that counts as the file would."""
    return _PAYLOAD.sub(lambda found: _stand_in(found[1]) or found[0], part)


@functools.lru_cache(maxsize=8)
def _stand_in(payload: bytes) -> bytes | None:
    try:
        data = base64.b64decode(payload, altchars=b"-_")
    except binascii.Error:
        return None
    if media_type_of(data) is None:
        return None
    return b'":"%x%b"' % (binascii.crc32(data), b"...." * media_tokens(data))
