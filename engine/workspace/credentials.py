"""The passwords and tokens that `setup` is given for its package indexes."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from missions import Mission
from sandbox import setup_access

_SHORTEST = 8  # a shorter value could be any word
_LARGEST_SETTINGS = 2**16
_IN_A_URL = re.compile(r"://([^\s/:@]*)(?::([^\s/]*))?@")
_IN_A_SETTING = re.compile(
    r"""(?:token|password|passphrase|secret|_auth) ["']? [ \t]* [=:>] [ \t]* ["']? ([^\s"'<]+)""",
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----\s*([^-]+?)\s*-----END")


def setup_variables(mission: Mission) -> dict[str, str]:
    """Return what the user's settings and the mission add to the environment of `setup`."""
    own = {
        name: os.environ.get(name, "") if value is None else value
        for name, value in mission.sandbox.env.items()
    }
    return {**setup_access(os.environ).env, **own}


def setup_credentials(mission: Mission) -> list[str]:
    """Return those in its variables, and in the settings files that it may read."""
    variables = setup_variables(mission)
    texts = [f"{name}={value}" for name, value in variables.items()]
    texts += map(_settings_text, setup_access(os.environ).read)
    return credentials_in("\n".join(texts), variables)


def credentials_in(text: str, variables: Mapping[str, str]) -> list[str]:
    """Find them in lines of settings, where `${NAME}` stands for a variable."""
    text = re.sub(r"\$\{(\w+)\}", lambda found: variables.get(found[1], ""), text)
    found = [*_in_urls(text), *_IN_A_SETTING.findall(text), *_PRIVATE_KEY.findall(text)]
    return [value for value in dict.fromkeys(found) if len(value) >= _SHORTEST]


def _in_urls(text: str) -> Iterator[str]:
    for user, password in _IN_A_URL.findall(text):
        secret = password or user  # a token often stands alone
        yield from (secret, unquote(secret))
        if password:
            yield base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode()


def _settings_text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_SETTINGS:
            return path.read_text(errors="replace")
    return ""
