"""Real tools' logs. Each project is given a fault, so that its log has errors to keep."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import attrs

from tests.support.parts import need_part, need_program

MODES = ("plain", "colour", "terminal")
_COLOUR = {
    "FORCE_COLOR": "1",
    "CARGO_TERM_COLOR": "always",
    "NPM_CONFIG_COLOR": "always",
    "CFLAGS": "-fdiagnostics-color=always",
}
_PIP = f"{sys.executable} -m pip install --no-compile --no-index --target site"
_PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"
_PYTEST_ERRORS = r"^E  |^FAILED|^ERROR| FAILED|\d+ failed"
_CARGO_ERRORS = r"^error|FAILED|panicked at|^ *(left|right):|^ *--> "
_GO_ERRORS = r"--- FAIL|^FAIL|_test\.go:\d+:|^panic"


@attrs.frozen
class Job:
    name: str
    make: object  # a function that fills a folder with the project
    command: str
    errors: str  # matches the lines in which this tool reports an error

    def log(self, folder, mode):
        """Run it in a new folder, and return all that it printed."""
        self.make(folder)
        programs = [need_part(name) for name in ("node/env/bin", "go/env/bin")]
        programs += [need_part("js-runners/node_modules/.bin"), need_program("cargo").parent]
        env = {name: value for name, value in os.environ.items() if name not in ("CI", "NO_COLOR")}
        env |= {
            "PATH": os.pathsep.join([*map(str, programs), env["PATH"]]),
            "TERM": "xterm-256color" if mode != "plain" else "dumb",
            "GOCACHE": str(need_part("go") / "cache"),
            "PIP_FIND_LINKS": str(need_part("published/wheels")),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "RUST_BACKTRACE": "1",
            "TAPE": str(need_part("published/tape/node_modules")),
            **(_COLOUR if mode == "colour" else {}),
        }
        command = self.command
        if mode == "terminal":
            command = f"script -qec {shlex.quote(f'stty cols 120 rows 40; {command}')} /dev/null"
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {command}"],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        return done.stdout.decode(errors="replace")


def published(part, file=None, right="", wrong=""):
    """A published project, with one edit."""

    def make(folder):
        shutil.copytree(need_part(part), folder, ignore=shutil.ignore_patterns("node_modules"))
        if file:
            text = (folder / file).read_text()
            assert right in text, file
            (folder / file).write_text(text.replace(right, wrong, 1))

    return make


def go_package(name, file, right, wrong):
    """A package of Go's own library, with one edit. The overlay leaves Go's files as they are."""

    def make(folder):
        source = need_part(f"go/env/go/src/{name}/{file}")
        assert right in source.read_text(), file
        folder.mkdir()
        (folder / file).write_text(source.read_text().replace(right, wrong, 1))
        (folder / "overlay.json").write_text(f'{{"Replace": {{"{source}": "{folder / file}"}}}}')

    return make


def written(files):
    def make(folder):
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)

    return make


def _javascript_tests(head):
    """Four files of 40 tests, of which two fail."""
    files = {"package.json": "{}"}
    for topic in ("prices", "orders", "stock", "invoices"):
        rows = [[n, n + 3, 2 * n + 3 + (topic < "p" and n == 17)] for n in range(40)]
        files[f"{topic}.test.js"] = (
            f"{head}describe('{topic}', () => {{\n"
            f"  test.each({rows})(\n"
            "    'the total of %i and %i is %i', (a, b, sum) => {\n"
            "    expect(a + b).toBe(sum);\n  });\n});\n"
        )
    return written(files)


def _c_project():
    """Twenty files, of which one draws a warning and the last an error."""
    files = {f"part{n:02}.c": f"int part{n}(int x) {{ return x + {n}; }}\n" for n in range(20)}
    files["part07.c"] = "int part7(int x) { int unused; return x; }\n"
    files["part19.c"] = "int part19(int x) { return y; }\n"
    objects = " ".join(re.sub(r"c$", "o", name) for name in files)
    return written(files | {"Makefile": f"CFLAGS += -Wall -std=c11\nall: {objects}\n"})


_INFLECTION = published("inflection/source", "inflection/__init__.py", "'_', '-'", "'_', '+'")
_HUMANIZE = published("published/humanize", "src/humanize/number.py", "(11, 12, 13)", "(11, 12)")
_STRSIM = ("published/strsim", "src/lib.rs")

# The rules were written with these logs in view.
TUNED = (
    Job("pytest -v", _INFLECTION, f"{_PYTEST} -v test_inflection.py", _PYTEST_ERRORS),
    Job(
        "jest --verbose",
        _javascript_tests(""),
        "jest -i --verbose",
        r"●|✕|^ *FAIL|Expected|Received|failed",
    ),
    Job(
        "go test -v",
        go_package("path", "path.go", 'return "/"', 'return "."'),
        "go test -vet=off -overlay overlay.json -v path",
        _GO_ERRORS,
    ),
    Job(
        "cargo test",
        published(*_STRSIM, "count += 1", "count += 2"),
        "cargo test --offline --lib",
        _CARGO_ERRORS,
    ),
    Job("pip install", written({}), f"{_PIP} pytest freezegun; {_PIP} pytest==1", r"^ERROR"),
    Job("make", _c_project(), "make", r"error|warning|\*\*\*"),
)
# These were not.
SET_ASIDE = (
    Job(
        "pytest -v",
        _HUMANIZE,
        f"PYTHONPATH=src {_PYTEST} -v tests/test_number.py tests/test_filesize.py",
        _PYTEST_ERRORS,
    ),
    Job(
        "vitest, verbose",
        _javascript_tests("import {describe, expect, test} from 'vitest';\n"),
        "vitest run --no-isolate --maxWorkers=1 --reporter=verbose",
        r"FAIL|\u00d7|AssertionError|failed",
    ),
    Job(
        "go test -v",
        go_package("encoding/csv", "writer.go", 'WriteString("\\r\\n")', 'WriteString("\\n")'),
        "go test -vet=off -overlay overlay.json -v encoding/csv",
        _GO_ERRORS,
    ),
    Job(
        "cargo build",
        published(*_STRSIM, "count += 1", "count += true"),
        "cargo build --offline",
        _CARGO_ERRORS,
    ),
    Job(
        "npm ci",
        published("published/tape"),
        "npm ci --no-audit --prefer-offline --loglevel=http; npm run absent",
        r"^npm error",
    ),
    Job(
        "tape",
        published(
            "published/minimist", "index.js", "test(x)) { return true", "test(x)) { return false"
        ),
        "NODE_PATH=$TAPE $TAPE/.bin/tape 'test/*.js'",
        r"^not ok|^ +(expected|actual):|^# fail",
    ),
)
