"""Files that are shown to a model: text, images and PDF."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import attrs

from workers.errors import SetupError
from workers.images import size_of_image

TEXT = "text/plain"
PDF = "application/pdf"
MAX_IMAGE = 3_750_000  # 5 MB in base64, which every provider takes
_MAX_SIDE = 8000  # pixels; Anthropic refuses more
_MAX_FILE = 20 * 2**20
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"%PDF-\d",
}


@attrs.frozen
class Attachment:
    name: str
    media_type: str
    data: bytes = attrs.field(repr=False)

    @classmethod
    def read(cls, path: Path, name: str) -> Attachment:
        """Its content tells its type. Raises SetupError for a file that no model could take."""
        try:
            if path.exists() and not path.is_file():
                raise _unusable(name, "it is not a regular file")
            with path.open("rb") as file:
                data = file.read(_MAX_FILE + 1)
        except OSError as error:
            raise _unusable(name, error.strerror or str(error)) from None
        if len(data) > _MAX_FILE:
            raise _unusable(name, "it is over 20 MiB; give a part of it")
        attachment = cls(name, media_type_of(data) or TEXT, data)
        if attachment.is_text and b"\0" in data:
            raise _unusable(name, "it is not UTF-8 text, PNG, JPEG, GIF, WebP or PDF; convert it")
        if attachment.oversize:
            raise _unusable(name, f"{attachment.oversize}; scale it down")
        return attachment

    @property
    def oversize(self) -> str | None:
        """The limit on images that it is over, if any."""
        if self.is_image and len(self.data) > MAX_IMAGE:
            return "an image may have 3.75 MB at most"
        width, height = size_of_image(self.media_type, self.data) or (0, 0)
        if max(width, height) > _MAX_SIDE:
            return f"it has {width}x{height} pixels, and a side may have {_MAX_SIDE} at most"
        return None

    @property
    def is_text(self) -> bool:
        return self.media_type == TEXT

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


def media_type_of(data: bytes) -> str | None:
    """The type of an image or a PDF, and None for anything else."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def with_text_attachments(prompt: str, attachments: Iterable[Attachment]) -> str:
    """The prompt, and then each text file in a fence that its content cannot close."""
    sections = [prompt]
    for attachment in attachments:
        if attachment.is_text:
            text = attachment.data.decode("utf-8-sig", errors="replace").removesuffix("\n")
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            sections.append(f"# Context: {attachment.name}\n\n{fence}\n{text}\n{fence}")
    return "\n\n".join(sections)


def _unusable(name: str, why: str) -> SetupError:
    return SetupError(f"the context file {name} cannot be used: {why}", key="context")
