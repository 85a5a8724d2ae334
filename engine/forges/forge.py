"""A forge is the service that holds pull requests. The engine talks to it through its own CLI."""

import json
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import attrs
import trio

from engine.errors import Refusal
from engine.text import one_line

_PATIENCE = 120  # seconds


class NotFound(Refusal):
    """The forge has no such thing, or does not show it to this user."""


@attrs.frozen(kw_only=True)
class PullRequest:
    id: str = ""  # for GitHub's GraphQL
    number: int
    url: str
    title: str
    body: str
    is_draft: bool


@attrs.frozen(kw_only=True)
class Comment:
    """An unresolved review comment."""

    author: str
    text: str
    place: str = ""  # FILE or FILE:LINE


@attrs.frozen(kw_only=True)
class FailedCheck:
    name: str
    log: str


@attrs.frozen
class Forge(ABC):
    program: ClassVar[str]
    advice: ClassVar[str]  # for when the program fails

    top: Path
    env: Mapping[str, str]

    @abstractmethod
    async def find(self, branch: str) -> PullRequest | None:
        """Return the branch's open pull request. One from somebody else's fork does not count."""

    @abstractmethod
    async def create(
        self, branch: str, target: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest: ...

    @abstractmethod
    async def set_body(self, request: PullRequest, body: str) -> None: ...

    @abstractmethod
    async def make_draft(self, request: PullRequest) -> None: ...

    @abstractmethod
    async def comments(self, request: PullRequest) -> list[Comment]:
        """Return the unresolved review comments, whoever wrote them."""

    @abstractmethod
    async def may_write(self, author: str) -> bool:
        """Return whether this is a person with write access to the repository."""

    @abstractmethod
    async def failed_checks(self, request: PullRequest, commit: str) -> list[FailedCheck]: ...

    async def _get(self, path: str) -> Any:
        return json.loads(await self._api(path))

    async def _pages(self, path: str, *flags: str) -> list[Any]:
        """Return each page of a list. The program prints one JSON value after another."""
        text, pages = await self._api(path, "--paginate", *flags), []
        while text := text.lstrip():
            page, end = json.JSONDecoder().raw_decode(text)
            pages.append(page)
            text = text[end:]
        return pages

    async def _items(self, path: str) -> list[Any]:
        return [item for page in await self._pages(path) for item in page]

    async def _send(self, method: str, path: str, **fields: object) -> Any:
        flags = ("--method", method, "--header", "Content-Type: application/json")
        with tempfile.NamedTemporaryFile("w") as file:  # standard input would go without a length
            json.dump(fields, file)
            file.flush()
            return json.loads(await self._api(path, *flags, "--input", file.name))

    async def _api(self, *arguments: str) -> str:
        program = shutil.which(self.program)
        if program is None:
            raise Refusal(f"`{self.program}` is not on PATH. Install it. {self.advice}")
        with trio.move_on_after(_PATIENCE):
            done = await trio.run_process(
                [program, "api", *arguments],
                cwd=self.top,
                env={**self.env, "NO_COLOR": "1", "CLICOLOR_FORCE": "0"},
                stdin=subprocess.DEVNULL,
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
            if done.returncode == 0:
                return done.stdout.decode(errors="replace")
            said = one_line((done.stderr + done.stdout).decode(errors="replace"), 600)
            kind = NotFound if "HTTP 404" in said else Refusal
            raise kind(f"`{self.program} api {arguments[0]}` failed: {said}\n{self.advice}")
        raise Refusal(f"`{self.program}` gave no answer in {_PATIENCE} seconds. Try again.")


@contextmanager
def expecting_its_api(forge: Forge) -> Iterator[None]:
    """Refuse an answer of the wrong shape, such as a proxy's sign-in page."""
    try:
        yield
    except (json.JSONDecodeError, KeyError) as error:
        raise Refusal(
            f"`{forge.program}` gave an answer that is not the API's ({error}). {forge.advice}"
        ) from None


def place_of(file: str | None, line: int | None) -> str:
    return ":".join(str(part) for part in (file, line) if part)
