"""Every command, with its help and its flags. Each one's code is in `handlers/NAME.py`.

This table imports nothing heavy, so help is quick.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Parser = argparse.ArgumentParser
Flags = Callable[[Parser], object]

MISSION_FILE = Path("mission.yaml")
SCHEMAS = ("mission", "result", "event", "verdict")
# `auto`, then the names in `sandbox.KINDS`, which is too slow to import here.
SANDBOX_KINDS = ("auto", "bwrap", "landlock", "container", "none")
SHELLS = ("bash", "zsh", "fish")


class Subcommand(NamedTuple):
    name: str
    summary: str
    flags: tuple[Flags, ...]
    examples: tuple[str, ...]

    @property
    def handler(self) -> str:
        """Return MODULE:FUNCTION below `engine.cli`. Both have the command's own name."""
        return f"handlers.{self.name}:{self.name}"


def _flag(*names: str, **settings: object) -> Flags:
    return lambda parser: parser.add_argument(*names, **settings)  # type: ignore[arg-type]


def _switch(name: str, about: str) -> Flags:
    return _flag(name, action="store_true", help=about)


def _pairs(name: str, about: str) -> Flags:
    return _flag(name, type=_pair, action="append", default=[], metavar="K=V", help=about)


def _pair(text: str) -> tuple[str, str]:
    key, found, value = text.partition("=")
    if not key or not found:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return key, value


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port, from 0 to 65535, not {text!r}")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, not {text!r}")
    return int(text)


def _store(text: str) -> str:
    return text if "://" in text else str(Path(text).expanduser().resolve())


def _machines(*, required: bool = False, more: str = "") -> tuple[Flags, ...]:
    on = f"run attempts on other machines, through temporal://HOST:PORT{more}"
    store = "where those machines share files: a folder, or s3://BUCKET/PREFIX"
    return (
        _flag("--on", metavar="URL", required=required, help=on),
        _flag("--store", type=_store, metavar="URL", required=required, help=store),
    )


_LATEST = _flag(
    "folder", type=Path, metavar="DIR", nargs="?", help="a run's folder or id (default: the latest)"
)
_RUN_AND_TASK = (
    _flag("folder", type=Path, metavar="DIR", help="a run's folder or id"),
    _flag("task", metavar="TASK", help="a task's id, or `plan`"),
)
_SELECTION = (
    _LATEST,
    _flag("task", metavar="TASK", nargs="?", help="only this task, `plan` or `final`"),
    _flag("--attempt", type=int, metavar="N", help="only this attempt"),
)
_REPO = _flag("--repo", type=Path, metavar="PATH", help="a clone of the run's repository")
_OUT = _flag("--out", type=Path, metavar="DIR", help="keep the run in this new folder")
_SANDBOX = _flag(
    "--sandbox",
    choices=SANDBOX_KINDS,
    metavar="KIND",
    help=f"{', '.join(SANDBOX_KINDS[:-1])} or {SANDBOX_KINDS[-1]}, in place of sandbox.kind",
)
_FILE = _flag(
    "file", type=Path, metavar="FILE", nargs="?", default=MISSION_FILE,
    help=f"the mission file (default: {MISSION_FILE})",
)  # fmt: skip
_MODEL = _flag(
    "--model", action="append", default=[], metavar="[ROLE=]M",
    help="put every role on the built-in agent with this model, or change one role's model",
)  # fmt: skip
_MISSION = (_FILE, _pairs("--input", "set one of the mission's inputs"), _MODEL, _SANDBOX)
_START = (
    _flag("--base", metavar="REF", help="the commit to start from"),
    _switch("--dirty", "start from your uncommitted changes too"),
)
_PROVIDER_ERRORS = _switch(
    "--show-provider-errors",
    "show the end of a hosted provider's error body, which can echo a prompt",
)
_NO_CACHE = _switch("--no-cache", "reuse no installs or check results of earlier runs")
_OUTPUT = (
    _switch("--json", "print the run's events, one JSON object a line"),
    _switch("--plain", "print a line for each step, in place of the live view"),
    _PROVIDER_ERRORS,
)

_STARTING = (
    Subcommand(
        "init",
        "Write a mission file for this project",
        (
            _flag("goal", metavar="GOAL", nargs="?", help="what you want done"),
            _flag(
                "--out", type=Path, metavar="FILE", default=MISSION_FILE,
                help=f"the file to write (default: {MISSION_FILE})",
            ),
            _switch("--force", "replace the file if it is there"),
            _switch("--try", "run the checks once, without asking"),
        ),
        ('init "Make slugify keep accented letters"',),
    ),
    Subcommand(
        "check",
        "Show what a mission would do and spend, calling no model",
        (*_MISSION, *_START, _switch("--setup", "run `setup` too, and try what it installs")),
        ("check", "check fix.yaml --model ollama/qwen3-coder"),
    ),
    Subcommand(
        "doctor", "Check that this machine can run missions", (),
        ("doctor",),
    ),
)  # fmt: skip
_RUNNING = (
    Subcommand(
        "run",
        "Run a mission, and leave the work that passes on a new branch",
        (
            *_MISSION,
            *_START,
            _OUT,
            _flag(
                "--branch",
                metavar="NAME",
                help="a new branch for the result (default: engine/RUN-ID)",
            ),
            *_machines(),
            _NO_CACHE,
            *_OUTPUT,
        ),
        (
            "run",
            "run fix.yaml --input issue=123 --branch fix-123",
            "run --model confirmer=openai/gpt-6.2-sol",
            "run --json --out run > events.jsonl",
        ),
    ),
    Subcommand(
        "review",
        "Check and judge the current branch, with no worker",
        (
            *_MISSION,
            _flag("--base", metavar="REF", required=True, help="the branch that HEAD is to join"),
            _OUT,
            _NO_CACHE,
            *_OUTPUT,
        ),
        ("review review.yaml --base origin/main",),
    ),
    Subcommand(
        "calibrate",
        "Measure how often your checks and judges are wrong on past commits",
        (
            _FILE,
            _flag(
                "--commits",
                type=_positive,
                default=20,
                metavar="N",
                help="how many past commits to use (default: 20)",
            ),
            _flag(
                "--out",
                type=Path,
                metavar="DIR",
                help="a new folder, or an earlier one to go on in",
            ),
            _switch("--json", "print the result as one JSON object"),
        ),
        ("calibrate", "calibrate review.yaml --commits 50 --json"),
    ),
    Subcommand(
        "resume",
        "Go on with a run that stopped, under the same mission",
        (
            _LATEST,
            _REPO,
            _pairs("--limit", "change a limit, such as cost=20, time=4h or outage=30m"),
            _switch("--retry-failed", "give failed tasks new attempts"),
            _SANDBOX,
            *_machines(more="; `here` uses only this one"),
            _NO_CACHE,
            *_OUTPUT,
        ),
        ("resume", "resume --limit cost=20", "resume downloads/run --repo ."),
    ),
    Subcommand(
        "revise",
        "Build on a run: ask for more, merge main, or change the mission",
        (
            _LATEST,
            _flag(
                "text", metavar="TEXT", nargs="?", default="", help="what the worker should change"
            ),
            _flag("--merge", metavar="REF", help="merge this branch in first, and compare with it"),
            _flag(
                "--mission",
                type=Path,
                metavar="FILE",
                help="use this mission in place of the run's",
            ),
            _switch("--pr", "act on the pull request's review comments and failed checks"),
            _MODEL,
            _NO_CACHE,
            _OUT,
            _REPO,
            _SANDBOX,
            *_machines(more="; `here` uses only this one"),
            *_OUTPUT,
        ),
        (
            'revise RUN "Name it slugify_text, and keep the old name"',
            "revise RUN --pr",
            "revise RUN --merge origin/main",
            "revise RUN --mission mission.yaml",
        ),
    ),
    Subcommand(
        "worker",
        "Make this machine take jobs from runs that have --on",
        (
            *_machines(required=True),
            _flag(
                "--slots",
                type=_positive,
                default=4,
                metavar="N",
                help="how many jobs to run at one time (default: 4)",
            ),
        ),
        ("worker --on temporal://localhost:7233 --store s3://missions/store --slots 8",),
    ),
)
_READING = (
    Subcommand(
        "runs",
        "List this project's runs, newest first",
        (_switch("--json", "print one JSON object a line"),),
        ("runs", "runs --json | jq -r .folder"),
    ),
    Subcommand(
        "stats",
        "Add up this project's runs: passes, cost, workers and judges",
        (_switch("--json", "print the totals as one JSON object"),),
        ("stats", "stats --json | jq .cost_usd"),
    ),
    Subcommand(
        "status",
        "Print a run's summary, and what to type next",
        (
            _LATEST,
            _switch("--json", "print it in the form of result.json"),
            _switch("--watch", "follow a live run until it stops"),
        ),
        ("status", "status --watch", "status --json | jq .usage"),
    ),
    Subcommand(
        "show",
        "Print what the agents said and did, and what the checks found",
        (
            *_SELECTION,
            _flag("--role", metavar="ROLE", help="one role's sessions, or one session by its id"),
            _switch("--waivers", "only the waivers, each in full and with its ruling"),
        ),
        ("show", "show main --attempt 2 --role confirmer", "show --waivers"),
    ),
    Subcommand(
        "diff",
        "Print a run's change, and the work that did not pass",
        (
            *_SELECTION,
            _switch("--stat", "list the files, with the size of each change"),
            _switch("--raw", "print the exact bytes, control codes and all"),
            _REPO,
        ),
        ("diff", "diff --stat", "diff main --attempt 1"),
    ),
    Subcommand(
        "verdicts",
        "Print the judges' verdicts, as one JSON object a line",
        _SELECTION,
        ("verdicts | jq -r .findings[].message",),
    ),
    Subcommand(
        "report", "Write a run's report.html again, and print its path", (_LATEST,), ("report",)
    ),
    Subcommand(
        "ui",
        "Watch and steer a run in a browser",
        (
            _LATEST,
            _flag(
                "--port",
                type=_port,
                default=0,
                metavar="N",
                help="the port on 127.0.0.1 (default: any free one)",
            ),
            _switch("--no-open", "print the address, and open no browser"),
        ),
        ("ui", "ui --port 8765 --no-open"),
    ),
    Subcommand(
        "apply",
        "Bring a run's change into your files",
        (
            _LATEST,
            _flag("--failed", metavar="TASK", help="take this task's work, which did not pass"),
            _flag("--repo", type=Path, metavar="PATH", help="the clone or folder to change"),
        ),
        ("apply", "apply --failed main"),
    ),
    Subcommand(
        "pr",
        "Push a run's branch, and open or update its pull request",
        (
            _LATEST,
            _switch("--draft", "make it a draft; needed if the run did not pass"),
            _flag("--base", metavar="BRANCH", help="the branch to merge it into"),
            _flag("--closes", type=_positive, metavar="N", help="the issue that it closes"),
            _REPO,
        ),
        ("pr", "pr --closes 12", "pr RUN --draft"),
    ),
)
_STEERING = (
    Subcommand(
        "say",
        "Send a message to a task's worker, or answer its question",
        (*_RUN_AND_TASK, _flag("text", metavar="TEXT", help="the message")),
        ('say RUN main "Leave the public API as it is"',),
    ),
    Subcommand(
        "approve",
        "Approve a task or plan that waits for you, and grant its waivers",
        _RUN_AND_TASK,
        ("approve RUN migrate", "approve RUN plan"),
    ),
    Subcommand(
        "reject",
        "Reject a task or plan that waits for you",
        (*_RUN_AND_TASK, _flag("text", metavar="WHY", nargs="?", default="", help="the reason")),
        ('reject RUN migrate "It drops a column"',),
    ),
    Subcommand(
        "cancel", "Stop a live run. You can resume it later", (_LATEST,),
        ("cancel",),
    ),
)  # fmt: skip
_OTHER = (
    Subcommand(
        "clean",
        "Remove finished runs, the cache and leftover temporary files",
        (
            _flag("folders", type=Path, metavar="DIR", nargs="*", help="only these runs"),
            _switch("--dry-run", "say what would go, and remove nothing"),
            _switch("--force", "also remove unfinished runs, and work that is saved nowhere else"),
        ),
        ("clean --dry-run", "clean", "clean --force RUN"),
    ),
    Subcommand(
        "gateway",
        "Serve a model proxy that masks secrets and limits spending",
        (
            _flag(
                "policy", type=Path, metavar="FILE",
                help="the policy, which is read again when it changes",
            ),
            _flag(
                "--port", type=_port, default=8787, metavar="N",
                help="the port on 127.0.0.1, or 0 for any (default: %(default)s)",
            ),
            _flag(
                "--receipts", type=Path, default=Path("receipts.jsonl"), metavar="FILE",
                help="where a line is added for each request (default: %(default)s)",
            ),
            _PROVIDER_ERRORS,
        ),
        ("gateway policy.yaml --port 8787",),
    ),
    Subcommand(
        "schema",
        "Print the JSON Schema of the mission file, or of an output",
        (_flag("of", choices=SCHEMAS, nargs="?", default="mission", help="default: mission"),),
        ("schema > mission.schema.json", "schema result"),
    ),
    Subcommand(
        "completion",
        "Print a script that completes commands, runs and tasks",
        (_flag("shell", choices=SHELLS, help="your shell"),),
        (
            "completion bash >> ~/.bashrc",
            "completion fish > ~/.config/fish/completions/engine.fish",
        ),
    ),
)  # fmt: skip

GROUPS = {
    "Start": _STARTING,
    "Run": _RUNNING,
    "Read a run": _READING,
    "Steer a run": _STEERING,
    "Other": _OTHER,
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
