"""A user with a home and a shell of their own."""

import subprocess
from pathlib import Path

from tests.sandbox.forms import write

SECRET = "made-up-credential"


def home_of(project):
    return Path(project.env["HOME"])


def put_on_path(project, *folders):
    project.env["PATH"] = ":".join([*map(str, folders), project.env["PATH"]])


def write_home(project, files):
    for name, text in files.items():
        write(home_of(project) / name, text, 0o755 if text.startswith("#!") else 0o644)


def in_their_shell(project, script):
    done = subprocess.run(
        ["sh", "-c", script], cwd=project.path, env=project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def finds_no_secret(project):
    """A script that fails if the box's home, or what it sees of the user's, holds SECRET."""
    return f'! grep -Rqs {SECRET} "$HOME" {home_of(project)}'


def counts(ran):
    return [event.get("tests") for event in ran.events("check.ended")]
