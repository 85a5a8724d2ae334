"""Projects whose packages are the installed parts."""

import json
import os
import subprocess

from tests.support.parts import need_part, need_program


def install(project, part, script=None, **manifest):
    need_program("npm")
    packages = project.folder / "node_modules"
    packages.mkdir()
    # One link each, so that the runners' caches stay out of the part.
    for package in need_part(f"{part}/node_modules").iterdir():
        if package.name == ".bin" or not package.name.startswith("."):
            (packages / package.name).symlink_to(package)
    project.env["PATH"] = f"{packages}/.bin{os.pathsep}{project.env['PATH']}"
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    project.write({"package.json": json.dumps({"scripts": {"test": script}, **manifest})})


def in_a_plain_shell(project, command):
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=project.folder,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def failed(outcome):
    return sorted(name for name, status in outcome.statuses.items() if status == "failed")
