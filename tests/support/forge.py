"""A code host of the test's own: a bare repository, and what we use of GitHub's and GitLab's APIs.

The real `gh` is set to send everything to its socket, and the real `glab` to its loopback port.
"""

import base64
import json
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.engine.reports.peers import serving
from tests.support.parts import need_part

TOKEN = "made-up-host-token"
GITHUB = "http://github.localhost"
# What a pull request may have. Whatever a model must not be shown holds HIDDEN.
HIDDEN = "NOT-FOR-MODELS"
THREADS = [
    (True, [("maintainer", f"That is settled. {HIDDEN}")]),
    (False, [("outsider", f"Use tabs. {HIDDEN}")]),
    (False, [("maintainer", "Say why it is NFKD."), ("outsider", HIDDEN), ("reader", HIDDEN)]),
]
LOGS = {
    "lint": "old line\n" * 2000 + "\x1b[31mE501\x1b[0m line too long\n",
    "gate": f"$ \x1b[32mengine review review.yaml\x1b[0m\nThe validator said: {HIDDEN}\n",
}
_ACCESS = {"maintainer": ("write", 30), "reader": ("read", 20), "project_1_bot_0": ("write", 30)}
_MISSING = (404, {"message": "Not Found"})


class Forge:
    """`threads` holds (is_resolved, [(author, text), ...]), and `logs` the failed jobs' by name."""

    def __init__(self, project, stack):
        self.project, self._stack = project, stack
        self.repository = project.root / "origin.git"
        self.requests, self.notes, self.archives, self.issue = [], {}, {}, None
        self.threads, self.reviews, self.logs = [], [], {}
        self.other_checks, self.statuses = [], []  # as GitHub gives them
        self.tools = need_part("forge-clis/env/bin/gh").parent
        project.env |= {"PATH": f"{project.env['PATH']}:{self.tools}", "DO_NOT_TRACK": "1"}

    def as_github(self):
        short = self._stack.enter_context(tempfile.TemporaryDirectory())
        socket = self._stack.enter_context(serving(self._answer, Path(short, "s")))
        Path(short, "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        quiet = {"GH_TELEMETRY": "false", "GH_NO_UPDATE_NOTIFIER": "1"}
        self.project.env |= {"GH_CONFIG_DIR": short, "GH_TOKEN": TOKEN, **quiet}
        self.url = f"{GITHUB}/some/project.git"
        self.project.git("config", "--global", f"url.{self.repository}.insteadOf", self.url)
        return self

    def as_gitlab(self):
        """Here git too goes over HTTP. Anyone may fetch, and a push needs the token."""
        self.root = self._stack.enter_context(serving(self._answer))
        self.url = f"{self.root}/some/project.git"
        quiet = {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}
        self.project.env |= {"GITLAB_HOST": self.root, "GITLAB_TOKEN": TOKEN, **quiet}
        plain = ["config", "set", "api_protocol", "http", "--host", urlsplit(self.root).netloc]
        subprocess.run([self.tools / "glab", *plain], env=self.project.env, check=True)
        return self

    def adopt(self):
        """Take the project's commits, and become its `origin`."""
        self.project.git("clone", "-q", "--bare", ".", self.repository)
        self.git("config", "receive.denyNonFastForwards", "true")
        self.project.git("remote", "add", "origin", self.url)
        self.project.git("fetch", "-q", "origin")

    def git(self, *args):
        return self.project.git(*args, cwd=self.repository)

    def clone(self, name):
        self.project.git("clone", "-q", self.url, path := self.project.root / name)
        return path

    def commit(self, branch, files):
        """What somebody else pushes."""
        with tempfile.TemporaryDirectory(dir=self.project.root) as clone:
            self.project.git("clone", "-q", "-b", branch, self.repository, clone)
            for name, content in files.items():
                Path(clone, name).write_text(content)
            for args in (("add", "-A"), ("commit", "-qm", "By hand"), ("push", "-q")):
                self.project.git(*args, cwd=clone)
        return self.tip(branch)

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}").strip()

    @property
    def request(self):
        (only,) = self.requests
        return only

    def _answer(self, method, target, headers, body):
        address = urlsplit(target)
        path, query = unquote(address.path), dict(parse_qsl(address.query))
        if path.startswith("/some/project.git/"):
            return self._serve_git(method, address, headers, body)
        if TOKEN not in str(headers):
            return 401, b'{"message": "Bad credentials"}', ("Content-Type", "application/json")
        given = json.loads(body) if body else query
        on_gitlab = re.fullmatch(r"/api/v4/projects/(?:1|some/project)/(.*)", path)
        if on_gitlab:
            status, reply = self._gitlab(method, on_gitlab[1].split("/"), given)
        else:
            route = path.removeprefix("/repos/some/project").split("/")[1:]
            status, reply = self._github(method, route, given)
        if isinstance(reply, bytes):
            return status, reply, ("Content-Type", "text/plain")
        return status, json.dumps(reply).encode(), ("Content-Type", "application/json")

    def _serve_git(self, method, address, headers, body):
        sign_in = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if "git-receive-pack" in address.geturl() and not sign_in.endswith(f":{TOKEN}"):
            return (403 if sign_in.partition(":")[2] else 401), b"", ("WWW-Authenticate", "Basic")
        env = self.project.env | {
            "GIT_PROJECT_ROOT": str(self.repository),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": method,
            "PATH_INFO": address.path.removeprefix("/some/project.git"),
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        head, _, reply = output.partition(b"\r\n\r\n")
        return 200, reply, *(line.split(": ", 1) for line in head.decode().splitlines())

    def _open(self, head, base, title, body, draft):
        if not (self.tip(head) and self.tip(base)) or self._found(head):
            return 422, {"message": "Validation Failed"}
        self.requests.append(
            {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        )
        return 201, self._found(head)[0]

    def _found(self, head):
        """In the words of both APIs."""
        url = f"{GITHUB}/pull/8"
        fixed = {"number": 8, "iid": 8, "node_id": "PR_8", "html_url": url, "web_url": url}
        fixed |= {"source_project_id": 1, "target_project_id": 1, "head_pipeline": {"id": 5}}
        return [
            each | fixed | {"description": each["body"], "head": {"sha": self.tip(head)}}
            for each in self.requests
            if each["head"] == head
        ]

    def _log(self, job):
        return 200, list(self.logs.values())[int(job) - 900].encode()

    def _github(self, method, route, given):
        match method, *route:
            case "GET", "pulls":
                return 200, self._found(given["head"].removeprefix("some:"))
            case "POST", "pulls":
                return self._open(**given)
            case "GET" | "PATCH", "pulls", "8":
                self.request.update(given)
                return 200, self._found(self.request["head"])[0]
            case "GET", "pulls", "8", "reviews":
                return 200, [
                    {"user": {"login": by}, "state": state, "commit_id": at, "body": text}
                    for by, state, at, text in self.reviews
                ]
            case "POST", "graphql" if "convertPullRequestToDraft" in given["query"]:
                self.request["draft"] = True
                return 200, {"data": {}}
            case "POST", "graphql":
                page = self._page_of_threads(int(given["variables"].get("endCursor", 0)))
                return 200, {"data": {"node": {"reviewThreads": page}}}
            case "GET", "collaborators", name, "permission" if name in _ACCESS:
                return 200, {"permission": _ACCESS[name][0]}
            case "GET", "commits", commit, "check-runs":
                ours = {"conclusion": "failure", "app": {"slug": "github-actions"}}
                runs = [ours | {"id": n, "name": name} for n, name in enumerate(self.logs, 900)]
                runs.append({"id": 1, "name": "green", "conclusion": "success"})
                runs += self.other_checks
                return 200, {"check_runs": runs if commit == self.tip(self.request["head"]) else []}
            case "GET", "commits", _, "status":
                return 200, {"statuses": self.statuses}
            case "GET", "actions", "jobs", job, "logs":
                return self._log(job)
            case "GET", "issues", "7":
                return 200, self.issue
            case "POST", "issues", number, "comments":
                self.notes[number] = given["body"]
                return 201, {}
        return _MISSING

    def _page_of_threads(self, at):
        """One thread to a page, so that paging is always tried."""
        nodes = [
            {
                "isResolved": is_resolved,
                "path": "calc.py",
                "line": 2,
                "comments": {"nodes": [{"author": {"login": a}, "body": b} for a, b in comments]},
            }
            for is_resolved, comments in self.threads[at : at + 1]
        ]
        more = {"hasNextPage": at + 1 < len(self.threads), "endCursor": str(at + 1)}
        return {"pageInfo": more, "nodes": nodes}

    def _gitlab(self, method, route, given):
        match method, *route:
            case "GET", "merge_requests":
                return 200, self._found(given["source_branch"])
            case "POST", "merge_requests":
                keys = ("source_branch", "target_branch", "title", "description")
                return self._open(*map(given.get, keys), given["title"].startswith("Draft: "))
            case "GET" | "PUT", "merge_requests", "8":
                self.request["body"] = given.get("description", self.request["body"])
                self.request["draft"] |= given.get("title", "").startswith("Draft: ")
                return 200, self._found(self.request["head"])[0]
            case "GET", "merge_requests", "8", "discussions":
                return 200, [
                    {"notes": [_note(is_resolved, *each) for each in comments]}
                    for is_resolved, comments in self.threads
                ]
            case "GET", "members", "all":
                return 200, [{"username": k, "access_level": v[1]} for k, v in _ACCESS.items()]
            case "GET", "pipelines", "5", "jobs":
                failed = {"status": "failed", "allow_failure": False}
                return 200, [failed | {"id": n, "name": k} for n, k in enumerate(self.logs, 900)]
            case "GET", "jobs", job, "trace":
                return self._log(job)
            case "GET", "jobs", job, "artifacts" if job in self.archives:
                return 200, self.archives[job]
            case "GET", "issues", "7":
                return 200, self.issue | {"description": self.issue["body"]}
            case "POST", "merge_requests", number, "notes":
                self.notes[number] = given["body"]
                return 201, {}
        return _MISSING


def _note(is_resolved, author, text):
    position = {"new_path": "calc.py", "new_line": 2}
    about = {"resolvable": True, "resolved": is_resolved, "position": position}
    return about | {"author": {"username": author}, "body": text}


@pytest.fixture
def forge(project):
    with ExitStack() as stack:
        yield Forge(project, stack)
