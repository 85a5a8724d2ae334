"""The user's git settings that say what a file is, or whether it counts. None is a command."""

import os
import re
from pathlib import Path

import attrs

from engine.workspace.git import Git

_LINE_ENDINGS = ("core.autocrlf", "core.eol")
_FILTER = re.compile(r"filter\.(.+)\.(?:clean|process)")
_MERGE_DRIVER = re.compile(r"merge\.(.+)\.driver")
_FALSE = ("", "0", "false", "no", "off")


@attrs.frozen(kw_only=True)
class GitSettings:
    ignore: bytes = b""  # the user's own rules, and then the clone's
    user_attributes: bytes = b""  # a `.gitattributes` overrides these
    clone_attributes: bytes = b""  # these override a `.gitattributes`
    line_endings: tuple[tuple[str, str], ...] = ()  # keys of `core`, with their values
    filters: tuple[str, ...] = ()  # the names of those that have a command
    merge_drivers: tuple[str, ...] = ()
    author: tuple[str, str] | None = None
    signs_commits: bool = False


async def read_settings(git: Git, top: Path, info: Path) -> GitSettings:
    """Read them as the user's git does. `info` is that folder of the repository."""
    config = {}
    for record in await git.records("config", "-z", "--list"):
        key, has_value, value = record.partition("\n")
        config[key] = value if has_value else "true"
    usual = Path(git.env.get("XDG_CONFIG_HOME") or "~/.config", "git")
    ignore = top / os.path.expanduser(config.get("core.excludesfile", usual / "ignore"))  # noqa: PTH111
    attributes = top / os.path.expanduser(config.get("core.attributesfile", usual / "attributes"))  # noqa: PTH111
    name, email = config.get("user.name"), config.get("user.email")
    return GitSettings(
        ignore=_lines_of(ignore) + _lines_of(info / "exclude"),
        user_attributes=_lines_of(attributes),
        clone_attributes=_lines_of(info / "attributes"),
        line_endings=tuple(
            (key.removeprefix("core."), config[key]) for key in _LINE_ENDINGS if key in config
        ),
        filters=_names(_FILTER, config),
        merge_drivers=_names(_MERGE_DRIVER, config),
        author=(name, email) if name and email else None,
        signs_commits=config.get("commit.gpgsign", "").lower() not in _FALSE,
    )


def quoted(value: str | Path) -> str:
    """Spell a value or a subsection's name for a configuration file."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(value)).replace("\n", r"\n") + '"'


def _names(pattern: re.Pattern[str], config: dict[str, str]) -> tuple[str, ...]:
    matches = (pattern.fullmatch(key) for key, command in config.items() if command)
    return tuple(dict.fromkeys(match[1] for match in matches if match))


def _lines_of(file: Path) -> bytes:
    """Return a file's rules, without its comments. Git skips a file that it cannot read."""
    try:
        lines = file.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n")
    except OSError:
        return b""
    return b"".join(line + b"\n" for line in lines if line.strip() and not line.startswith(b"#"))
