"""What the gate's tests share."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import PurePosixPath

from tests.support.parts import need_program

ONCE = {"attempts": 1}
FORMS = ["bwrap", "bwrap-copies", "landlock", "none"]


def writes(files):
    """A shell script that writes these files. None removes one."""
    lines = ["true"]
    for name, text in files.items():
        path, folder = shlex.quote(name), shlex.quote(str(PurePosixPath(name).parent))
        write = f"mkdir -p {folder} && printf %s {shlex.quote(text or '')} > {path}"
        lines.append(f"rm {path}" if text is None else write)
    return " &&\n".join(lines)


def reencodes(path):
    """A shell script that garbles a file in every checkout, and leaves its blob as it is."""
    attribute = f"echo '{path} working-tree-encoding=UTF-16LE' > .gitattributes"
    return f"{attribute}; rm {path}; git checkout -q {path}"


def put_on_path(project, folder):
    project.env["PATH"] = f"{folder}{os.pathsep}{project.env['PATH']}"


def sandbox_of(project, form):
    """The mission's `sandbox`. `bwrap-copies` is a bubblewrap from before overlays."""
    if form == "bwrap-copies":
        stub = project.root / "stubs/bwrap"
        stub.parent.mkdir()
        stub.write_text(
            '#!/bin/sh\ncase "$*" in *--overlay-src*) echo "Unknown option" >&2; exit 1;; esac\n'
            f'exec {need_program("bwrap")} "$@"\n'
        )
        stub.chmod(0o755)
        put_on_path(project, stub.parent)
    return {"kind": form.partition("-")[0]}


def make_venv(folder):
    """An empty environment. Returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / sysconfig.get_path("purelib", "posix_prefix", {"base": "."})


def checks_of(ran, stage="attempt"):
    return [event for event in ran.events("check.ended") if event["stage"] == stage]


def codes_of(ran):
    """Why each attempt failed: None for one that passed."""
    return [event.get("code") for event in ran.events("attempt.ended")]


def in_turn(*scripts):
    """A worker that runs one script in each attempt, each time from the base's files."""
    arms = "".join(f"{number}) {script}\n;;\n" for number, script in enumerate(scripts, 1))
    return (
        f"[ $ENGINE_ATTEMPT = 1 ] || git reset -q --hard HEAD^\ncase $ENGINE_ATTEMPT in\n{arms}esac"
    )


def try_each(project, *scripts, **keys):
    """Returns the run, and why each attempt failed: nothing for one that passed."""
    ran = project.run(in_turn(*scripts), limits={"attempts": len(scripts)}, **keys)
    reasons = [event.get("reason", "") for event in ran.events("attempt.ended")]
    assert len(reasons) == len(scripts), ran
    return ran, reasons
