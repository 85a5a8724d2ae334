"""How single values are written. Each parser takes text, and raises ValueError with the remedy."""

import posixpath
import re
from decimal import Decimal
from urllib.parse import urlsplit

from missions.faults import shorten

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION = rf"{_NUMBER}|(?:{_NUMBER} ?(?:ms|s|m|h|d) ?)+"
COUNT = rf"({_NUMBER}) ?([kKmM]?)"
SIZE = rf"({_NUMBER}) ?(?:([kKmMgGtT])i?)?[bB]?"
VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `10m` or `1h30m`. Raises ValueError."""
    if re.fullmatch(DURATION, text.strip()):
        parts = re.findall(rf"({_NUMBER}) ?(ms|[smhd]|)", text)
        if seconds := sum(float(number) * _SECONDS[unit or "s"] for number, unit in parts):
            return seconds
    raise ValueError(f"{shorten(text)} is not a duration above zero, such as 90s, 10m or 1h30m")


def parse_count(text: str) -> int:
    """A whole number, from `32000`, `32k` or `2M`. Raises ValueError."""
    if match := re.fullmatch(COUNT, text.strip().replace("_", "")):
        count = Decimal(match[1]) * {"": 1, "k": 1000, "m": 1_000_000}[match[2].lower()]
        # `32.000` is thirty-two thousand in much of the world.
        if count > 0 and count == int(count) and (match[2] or "." not in text):
            return int(count)
    raise ValueError(f"{shorten(text)} is not a count above zero, such as 32000, 32k or 2M")


def parse_size(text: str) -> int:
    if match := re.fullmatch(SIZE, text.strip()):
        size = int(Decimal(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))
        if size >= 2**20:
            return size
    raise ValueError(f"{shorten(text)} is not a size of at least 1M, such as 512M or 4G")


def parse_name(text: str) -> str:
    if not text.strip():
        raise ValueError("this may not be empty")
    return text


def parse_id(text: str) -> str:
    if not re.fullmatch(r"[^\[\]]{1,200}", text) or not text.isprintable() or text != text.strip():
        raise ValueError("an id is one line of 1 to 200 characters, without [ or ]")
    return text


def parse_variable(text: str) -> str:
    if not re.fullmatch(VARIABLE, text):
        # The text is not quoted, since it may well be the secret itself.
        raise ValueError("expected the name of a variable, such as MY_KEY, with no $ and no value")
    return text


def parse_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", text):
        raise ValueError("expected an address such as http://localhost:8080/v1")
    return text


def parse_regex(text: str) -> str:
    try:
        pattern = re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    if pattern.fullmatch(""):
        raise ValueError("this regular expression matches empty text, so it would match everywhere")
    return text


def parse_inside(text: str) -> str:
    """A path that stays in the repository, without its `./` and doubled slashes."""
    if parse_name(text).startswith(("/", "~/")) or ".." in text.split("/"):
        raise ValueError(
            f"{shorten(text)} leaves the repository; write a relative path, without `..`"
        )
    return posixpath.normpath(text)


def parse_glob(text: str) -> str:
    if re.search(r"\w\\[\w*]", text):
        raise ValueError(f"{shorten(text)} would match nothing; separate folders with /")
    return tidy_glob(text)


def tidy_glob(text: str) -> str:
    glob = parse_inside(text)
    if glob == ".":
        return "**"
    # A leading `./` pins a name to the top, and a trailing `/` asks for a folder.
    return "./" * text.startswith("./") + glob + "/" * text.endswith("/")


def escape_glob(text: str) -> str:
    """A glob that matches `text` alone."""
    return re.sub(r"[\\*?\[\]]|^[!#]| $", r"\\\g<0>", text)
