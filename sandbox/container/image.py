"""What an image holds, as one of its containers reports it."""

import json
import re
from collections.abc import Mapping

import attrs

from sandbox.policy import SandboxError

_OLDEST_PYTHON, _OLDEST_GIT = (3, 9), (2, 34)
# Without downloads in them, these would only lead a tool to a folder that it cannot write.
_CACHES = {"GOPATH": "pkg/mod", "CARGO_HOME": "registry"}
# It keeps to what a Python that is too old can still run.
_REPORT = """
import json, os, subprocess, sys
caches = json.loads(sys.argv[1])
env, programs = dict(os.environ), {}
for name, inner in caches.items():
    if name in env and not os.path.isdir(os.path.join(env[name], inner)):
        del env[name]
for folder in reversed(env.get("PATH", "").split(":")):
    if folder.startswith("/") and os.path.isdir(folder) and os.access(folder, os.R_OK):
        paths = {name: os.path.join(folder, name) for name in os.listdir(folder)}
        programs.update((n, p) for n, p in paths.items() if os.path.isfile(p) and os.access(p, 1))
try:
    import _ctypes
    python = sys.version_info[:2]
except ImportError:
    python = [0, 0]
git = subprocess.getoutput("git version")
print(json.dumps({"python": python, "git": git, "env": env, "programs": programs}))
"""
_START = """
for installer in apk dnf microdnf yum apt-get; do
    command -v $installer >/dev/null && break
done
echo $installer
! command -v python3 >/dev/null || exec python3 -I -S -B -c "$0" "$1"
"""
REPORT_COMMAND = ("/bin/sh", "-c", _START, _REPORT, json.dumps(_CACHES))
_INSTALL = {
    "apt-get": "apt-get update && apt-get install -y",
    "apk": "apk add",
    **{name: f"{name} install -y" for name in ("dnf", "microdnf", "yum")},
}
# The runtime's own, the shell's, and the user's proxies, which a client hands on with passwords.
_NOT_THE_IMAGES = re.compile(r"HOSTNAME|(OLD)?PWD|SHLVL|_|(?i:\w+_proxy)")


@attrs.frozen
class Contents:
    env: Mapping[str, str]
    programs: Mapping[str, str] = attrs.field(repr=False)  # The path of each name on its PATH.
    warnings: tuple[str, ...]


def parse_contents(printed: str, name: str) -> Contents:
    """Raise SandboxError, with the line to add to its Dockerfile, if the image lacks a program."""
    installer, _, report = printed.partition("\n")
    try:
        found = json.loads(report) if report else None
    except ValueError:
        raise SandboxError(f"the image {name} printed {report[:200]!r} as it started") from None
    install = _INSTALL.get(installer, _INSTALL["apt-get"])

    def lack(what: str, packages: str) -> SandboxError:
        return SandboxError(
            f"the image {name} has no {what}. Add `RUN {install} {packages}` to its Dockerfile"
        )

    if found is None or found["python"] == [0, 0]:
        raise lack("python3 with its standard library", "python3 git")
    if tuple(found["python"]) < _OLDEST_PYTHON:
        raise SandboxError(
            "the image {} has Python {}.{} as python3, and 3.9 or later is needed. Build it `FROM` "
            "a newer one".format(name, *found["python"])
        )
    if "git" not in found["programs"]:
        raise lack("git", "git")
    warnings = []
    if tuple(map(int, re.findall(r"\d+", found["git"])[:2])) < _OLDEST_GIT:
        warnings.append(f"the image has {found['git']}, and the engine is tested from 2.34 on")
    env = {key: value for key, value in found["env"].items() if not _NOT_THE_IMAGES.fullmatch(key)}
    return Contents(env, found["programs"], tuple(warnings))
