"""Keeps a worker's files, and the models' keys, away from the `notify` command."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from engine.text import one_line
from missions import Command, Mission, MissionError
from workers import MAKERS, could_be_key

_SIGN_INS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "LD_LIBRARY_PATH")


def ensure_notify_is_outside(mission: Mission, top: Path) -> None:
    if mission.notify is None:
        return
    for word in _words(mission.notify):
        if _names_a_file_in(top, word, top / mission.workdir, mission.folder_of(("notify",))):
            message = (
                f"`notify` runs outside the sandbox, and {one_line(word)} is inside the "
                "repository, where a worker may have written it; keep it elsewhere"
            )
            raise MissionError([mission.fault(("notify",), message)])


def notify_environment(mission: Mission, top: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables, less any that holds a key, and with no search inside `top`."""
    holders = {*_SIGN_INS, *(maker.key_env for maker in MAKERS.values())}
    holders |= {entry.key_env for entry in mission.models.values()}
    values = (value.strip() for name, value in environ.items() if name in holders)
    keys = list(filter(could_be_key, values))
    env = {
        name: value
        for name, value in environ.items()
        if name not in holders and not any(key in value for key in keys)
    }
    for name in filter(env.__contains__, _SEARCH_PATHS):
        folders = env[name].split(os.pathsep)
        env[name] = os.pathsep.join(
            each for each in folders if not _is_inside(top, Path("/", each))
        )
    return env


def _words(command: Command) -> Iterator[str]:
    """Yield whatever could be a path, with its variables filled in. Quoted scripts count too."""
    words = [command.text]
    with suppress(ValueError):
        lexer = shlex.shlex(command.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        words = list(lexer)
    variables = {**os.environ, "PWD": "/"}
    for word in words:
        filled = Template(word).safe_substitute(variables)
        yield from filter(None, (filled, *re.split(r"""[\s'"`=@:;&|<>(),]+""", filled)))


def _names_a_file_in(top: Path, word: str, *starts: Path) -> bool:
    """A relative path could not be found from `/`, but it shows what the author meant."""
    with suppress(OSError, RuntimeError, ValueError):  # a word that no file could be named
        path = Path(word).expanduser()
        if path.is_absolute():
            return _is_inside(top, path)
        meant = (start / path for start in (top, *starts))
        is_from_root = "/" in word and _is_inside(top, "/" / path)
        return is_from_root or any(each.is_file() and _is_inside(top, each) for each in meant)
    return False


def _is_inside(top: Path, path: Path) -> bool:
    """A link counts from either end: a worker may have written it, or the file that it leads to."""
    return any(Path(os.path.realpath(each)).is_relative_to(top) for each in (path, *path.parents))
