"""GitLab, through `glab api`, which fills in `:fullpath` from the repository's remote."""

import re
from typing import Any, ClassVar
from urllib.parse import quote

import attrs

from engine.errors import Refusal
from engine.forges.forge import Comment, FailedCheck, Forge, PullRequest, place_of

_DEVELOPER = 30  # the lowest access level that may push
_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")


@attrs.frozen
class GitLab(Forge):
    program: ClassVar[str] = "glab"
    advice: ClassVar[str] = "Sign in with `glab auth login`, or set GITLAB_TOKEN and GITLAB_HOST."

    @property
    def _project(self) -> str:
        return f"projects/{self.env.get('CI_PROJECT_ID') or ':fullpath'}"

    def _path_of(self, request: PullRequest) -> str:
        return f"{self._project}/merge_requests/{request.number}"

    async def find(self, branch: str) -> PullRequest | None:
        query = f"state=opened&source_branch={quote(branch, safe='')}"
        found = await self._items(f"{self._project}/merge_requests?{query}")
        own = [each for each in found if each["source_project_id"] == each["target_project_id"]]
        return _request(own[0]) if own else None

    async def create(
        self, branch: str, target: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest:
        made = await self._send(
            "POST",
            f"{self._project}/merge_requests",
            source_branch=branch,
            target_branch=target,
            title=f"Draft: {title}" if is_draft else title,
            description=body,
        )
        return _request(made)

    async def set_body(self, request: PullRequest, body: str) -> None:
        await self._send("PUT", self._path_of(request), description=body)

    async def make_draft(self, request: PullRequest) -> None:
        await self._send("PUT", self._path_of(request), title=f"Draft: {request.title}")

    async def comments(self, request: PullRequest) -> list[Comment]:
        """An internal note is left out, since the pull request's text could repeat it."""
        return [
            Comment(author=note["author"]["username"], text=note["body"], place=_place(note))
            for thread in await self._items(f"{self._path_of(request)}/discussions")
            for note in thread["notes"]
            if note["resolvable"] and not note.get("resolved") and not note.get("internal")
        ]

    async def may_write(self, author: str) -> bool:
        if _BOT.match(author):
            return False
        members = await self._items(f"{self._project}/members/all?query={quote(author, safe='')}")
        return any(m["username"] == author and m["access_level"] >= _DEVELOPER for m in members)

    async def failed_checks(self, request: PullRequest, commit: str) -> list[FailedCheck]:
        pipeline = (await self._get(self._path_of(request))).get("head_pipeline")
        if not pipeline:
            return []
        jobs = await self._items(f"{self._project}/pipelines/{pipeline['id']}/jobs")
        return [
            FailedCheck(name=job["name"], log=await self._log(job["id"]))
            for job in jobs
            if job["status"] == "failed" and not job["allow_failure"]
        ]

    async def _log(self, job: int) -> str:
        try:
            return await self._api(f"{self._project}/jobs/{job}/trace")
        except Refusal:  # it was erased, or the token may not read it
            return ""


def _place(note: Any) -> str:
    position = note.get("position") or {}
    return place_of(position.get("new_path"), position.get("new_line"))


def _request(given: Any) -> PullRequest:
    return PullRequest(
        number=given["iid"],
        url=given["web_url"],
        title=given.get("title", ""),
        body=given.get("description") or "",
        is_draft=given.get("draft", False),
    )
