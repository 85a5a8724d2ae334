"""GitHub, through `gh api`, which fills in `{owner}` and `{repo}` from `GH_REPO`."""

from typing import Any, ClassVar
from urllib.parse import quote

import attrs

from engine.errors import Refusal
from engine.forges.forge import Comment, FailedCheck, Forge, NotFound, PullRequest, place_of

_REPO = "repos/{owner}/{repo}"
_RAW = "--allow-escape-sequences"
# Only GraphQL knows whether a thread is resolved.
_THREADS = """
query($id: ID!, $endCursor: String) { node(id: $id) { ... on PullRequest {
  reviewThreads(first: 100, after: $endCursor) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved path line originalLine
      comments(first: 100) { nodes { body state isMinimized author { __typename login } } } }
} } } }
"""
_MAKE_DRAFT = """
mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }
"""


@attrs.frozen
class GitHub(Forge):
    program: ClassVar[str] = "gh"
    advice: ClassVar[str] = (
        "Sign in with `gh auth login`, or set GH_TOKEN. If the remote is a GitLab, set GITLAB_HOST."
    )

    fork: str | None = None  # the owner of the branch, if that is not the repository's

    async def find(self, branch: str) -> PullRequest | None:
        head = f"{self.fork or '{owner}'}%3A{quote(branch, safe='')}"
        found = await self._get(f"{_REPO}/pulls?state=open&head={head}")
        return _request(found[0]) if found else None

    async def create(
        self, branch: str, target: str, title: str, body: str, *, is_draft: bool
    ) -> PullRequest:
        head = f"{self.fork}:{branch}" if self.fork else branch
        fields = {"head": head, "base": target, "title": title, "body": body, "draft": is_draft}
        return _request(await self._send("POST", f"{_REPO}/pulls", **fields))

    async def set_body(self, request: PullRequest, body: str) -> None:
        await self._send("PATCH", f"{_REPO}/pulls/{request.number}", body=body)

    async def make_draft(self, request: PullRequest) -> None:
        await self._api("graphql", "-f", f"query={_MAKE_DRAFT}", "-f", f"id={request.id}")

    async def comments(self, request: PullRequest) -> list[Comment]:
        pages = await self._pages("graphql", "-f", f"query={_THREADS}", "-f", f"id={request.id}")
        threads = (t for page in pages for t in page["data"]["node"]["reviewThreads"]["nodes"])
        in_threads = [
            Comment(
                author=each["author"]["login"],
                text=each["body"],
                place=place_of(thread["path"], thread.get("line") or thread.get("originalLine")),
            )
            for thread in threads
            if not thread["isResolved"]
            for each in thread["comments"]["nodes"]
            if _is_shown_and_by_a_person(each)
        ]
        return [*await self._standing_reviews(request), *in_threads]

    async def _standing_reviews(self, request: PullRequest) -> list[Comment]:
        """A review's own text cannot be resolved.

        It stands while it is of the latest commit, or its author still requests changes.
        """
        pull = f"{_REPO}/pulls/{request.number}"
        head = (await self._get(pull))["head"]["sha"]
        reviews = [each for each in await self._items(f"{pull}/reviews") if each["user"]]
        decisions = {
            each["user"]["login"]: each
            for each in reviews
            if each["state"] in ("CHANGES_REQUESTED", "APPROVED", "DISMISSED")
        }
        requests = [each for each in decisions.values() if each["state"] == "CHANGES_REQUESTED"]
        return [
            Comment(author=each["user"]["login"], text=each["body"] or "")
            for each in reviews
            if each in requests or (each["state"] == "COMMENTED" and each["commit_id"] == head)
        ]

    async def may_write(self, author: str) -> bool:
        try:
            found = await self._get(f"{_REPO}/collaborators/{quote(author, safe='')}/permission")
        except NotFound:
            return False
        return found["permission"] in ("admin", "maintain", "write")

    async def failed_checks(self, request: PullRequest, commit: str) -> list[FailedCheck]:
        pages = await self._pages(f"{_REPO}/commits/{commit}/check-runs")
        failed = [
            await self._failed_check(run)
            for page in pages
            for run in page["check_runs"]
            if run["conclusion"] in ("failure", "timed_out")
        ]
        pages = await self._pages(f"{_REPO}/commits/{commit}/status")
        return failed + [
            FailedCheck(name=status["context"], log=status["description"] or "")
            for page in pages
            for status in page["statuses"]
            if status["state"] in ("failure", "error")
        ]

    async def _failed_check(self, run: Any) -> FailedCheck:
        if (run.get("app") or {}).get("slug") != "github-actions":
            output = run.get("output") or {}
            parts = (output.get(key) for key in ("title", "summary", "text"))
            return FailedCheck(name=run["name"], log="\n".join(filter(None, parts)))
        # A newer gh withholds a log in colour without this flag, and an older one lacks the flag.
        flags = [_RAW] if _RAW in await self._api("--help") else []
        try:
            log = await self._api(f"{_REPO}/actions/jobs/{run['id']}/logs", *flags)
        except Refusal:  # it has expired, or the token may not read it
            log = ""
        return FailedCheck(name=run["name"], log=_up_to_last_error(log))


def _up_to_last_error(log: str) -> str:
    """Leave out the runner's cleaning up, which would fill the part that a model is shown."""
    before, mark, after = log.rpartition("##[error]")
    return before + mark + after.partition("\n")[0] if mark else log


def _is_shown_and_by_a_person(comment: Any) -> bool:
    # An app's login here lacks "[bot]", so it could be taken for the user of that name.
    author = comment["author"]
    is_shown = comment.get("state") != "PENDING" and not comment.get("isMinimized")
    return bool(author) and author.get("__typename") != "Bot" and is_shown


def _request(given: Any) -> PullRequest:
    return PullRequest(
        id=given.get("node_id", ""),
        number=given["number"],
        url=given["html_url"],
        title=given.get("title", ""),
        body=given.get("body") or "",
        is_draft=given.get("draft", False),
    )
