"""The commands and their flags."""

import argparse
from pathlib import Path


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="engine",
        description="Runs coding agents on a mission, and exits 0 only for work that was checked "
        "and confirmed.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(handler=handler)
        return sub

    run = command("run", "running:run", "Run a mission.")
    _mission_flags(run)
    _output_flags(run)
    _start_flags(run)
    run.add_argument("--out", type=Path, metavar="DIR", help="the run's folder, which must be new")
    run.add_argument("--branch", metavar="NAME", help="the branch to deliver (engine/RUN-ID)")

    review = command(
        "review", "running:review", "Run the gate alone, on HEAD: a pull request's review."
    )
    _mission_flags(review)
    _output_flags(review)
    review.add_argument(
        "--base", metavar="REF", required=True, help="the branch that HEAD is to join"
    )
    review.add_argument(
        "--out", type=Path, metavar="DIR", help="the run's folder, which must be new"
    )

    check = command(
        "check",
        "checking:check",
        "Try a mission's file, keys, programs and sandbox. No model is called.",
    )
    _mission_flags(check)
    _start_flags(check)

    resume = command("resume", "running:resume", "Go on with whatever a run left unfinished.")
    _folder(resume, optional=True)
    _output_flags(resume)
    _sandbox_flag(resume)
    resume.add_argument("--repo", type=Path, metavar="PATH", help="a clone of the run's repository")
    resume.add_argument(
        "--limit", type=_pair, action="append", default=[], metavar="K=V",
        help="change a limit, such as cost=20 or time=4h",
    )  # fmt: skip
    resume.add_argument(
        "--retry-failed", action="store_true", help="give failed tasks new attempts"
    )

    status = command("status", "reading:status", "Say how a run stands, live or ended.")
    _folder(status, optional=True)
    status.add_argument("--json", action="store_true", help="print it in the form of result.json")

    say = command("say", "steering:say", "Send a message to a task's worker.")
    approve = command("approve", "steering:approve", "Let a held task merge, or a held `plan` run.")
    reject = command("reject", "steering:reject", "Fail a held task, or a held `plan`.")
    for steer in (say, approve, reject):
        _folder(steer)
        steer.add_argument("task", metavar="TASK")
    say.add_argument("text", metavar="TEXT")
    reject.add_argument("text", metavar="WHY", nargs="?", default="")
    _folder(
        command("cancel", "steering:cancel", "Stop a live run. It can be resumed."), optional=True
    )
    return parser


def _folder(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    about = "a run's folder or id" + (" (the latest)" if optional else "")
    parser.add_argument(
        "folder", type=Path, metavar="DIR", nargs="?" if optional else None, help=about
    )


def _mission_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the mission file")
    parser.add_argument(
        "--input", type=_pair, action="append", default=[], metavar="K=V",
        help="set one of the mission's inputs",
    )  # fmt: skip
    parser.add_argument(
        "--model", action="append", default=[], metavar="[ROLE=]M",
        help="put every role on the http backend with this model, or change one role's model",
    )  # fmt: skip
    _sandbox_flag(parser)


def _start_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base", metavar="REF", help="the commit to start from")
    parser.add_argument("--dirty", action="store_true", help="take uncommitted changes in")


def _sandbox_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sandbox", choices=("auto", "bwrap", "landlock", "none"), help="in place of sandbox.kind"
    )


def _output_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the events on standard output")
    parser.add_argument(
        "--show-provider-errors",
        action="store_true",
        help="show the end of a hosted provider's error body, which can echo a prompt",
    )


def _pair(text: str) -> tuple[str, str]:
    key, found, value = text.partition("=")
    if not key or not found:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return key, value
