"""Jest. It starts through `node`, whose shim asks it for its report in JSON."""

import json
import posixpath
from typing import Any

from engine.runners.known.node import SCRIPT
from engine.runners.known.npm import package_key
from engine.runners.reading import Recording, Unreadable
from engine.runners.records import MALFORMED, STATUSES
from engine.runners.results import Tally
from engine.runners.runner import PathPatterns, Shim, TestRunner

# The runner's script comes after Node's own options, and ours go after that.
_SHIM = r"""
find_command "$@"
case $command in {scripts}) ;; *) return ;; esac
for word; do
    case $word in
        -h | --help | -v | --version | --listTests | --showConfig | --clearCache) return ;;
        --json | --outputFile* | --init | init | list | bench) return ;;
    esac
done
begin {name}
for word; do
    shift
    set -- "$@" "$word"
    [ "$word" != "$command" ] || set -- "$@" {options}
done
exec "$real" "$@"
"""


def shim_for(name: str, *, scripts: str, options: str) -> Shim:
    """Return a shim that adds options when Node runs a script that matches the shell pattern."""
    return Shim(
        programs=("node",), script=_SHIM.format(name=name, scripts=scripts, options=options)
    )


def _read(recording: Recording, tally: Tally) -> None:
    try:
        report = json.loads(recording.content())
        files = sorted(report["testResults"], key=lambda file: file["name"])
        for file in files:
            _add_file(file, recording.cwd, tally)
        if report.get("wasInterrupted"):
            raise Unreadable("is incomplete")
        a_file_failed = any(file["status"] == "failed" for file in files)
        if not report["success"] and not a_file_failed:
            tally.complain("the runner failed outside its tests")
    except MALFORMED:
        raise Unreadable("is damaged") from None


def _add_file(file: Any, cwd: str, tally: Tally) -> None:
    name = posixpath.relpath(file["name"], cwd)
    statuses = set()
    for test in file["assertionResults"]:
        status = STATUSES.get(test["status"], "skipped")
        statuses.add(status)
        title = " > ".join(filter(None, [*test["ancestorTitles"], test["title"]]))
        detail = "\n".join(test.get("failureMessages") or ())
        tally.add(f"{name}::{title.replace(cwd, '.')}", status, detail)
    if file["status"] == "failed" and "failed" not in statuses:
        tally.add(name, "failed", suite=True)
        tally.add_load_error(name, file.get("message") or "")
    else:
        tally.add(name, "passed" if statuses - {"skipped"} else "skipped", suite=True)


RUNNER = TestRunner(
    name="jest",
    command="jest",
    unrecorded=r" (?:--json|--outputFile|--init|--clearCache|(?:-v|init|list|bench) )",
    # However Jest is named, its script finds `node` on PATH.
    must_report=lambda invocation: not invocation.may_change_path,
    shim=shim_for(
        "jest",
        scripts="*node_modules/.bin/jest | */bin/jest.js",
        options='--json --outputFile="$run/report"',
    ),
    read=_read,
    tests=PathPatterns(r"(?:__tests__|__snapshots__|__mocks__)/.+"),
    configuration=PathPatterns(
        r"jest(?:\.[\w-]+)*\.config\.\w+",
        rf"(?:jest[.-]setup|setupTests)\.{SCRIPT}",
        r"__mocks__/.+",  # Jest applies these to packages without being asked.
        r"node_modules/(?:jest|jest-[^/]*|@jest|expect)/.+",
    ),
    manifests=(package_key("jest"),),
)
