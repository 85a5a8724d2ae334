"""Turns a file's bytes into text."""

import json


def decode_text(data: bytes, errors: str = "strict") -> tuple[str, str]:
    """Return the text of a UTF-8, UTF-16 or UTF-32 file, and the encoding that writes it back.

    The text has no byte order mark, and `errors` is as for `bytes.decode`.
    """
    encoding = json.detect_encoding(data)  # YAML and XML tell these apart as JSON does.
    return data.decode(encoding, errors), encoding
