"""Gates each release of some published packages as a change to the release before it.

python -m tests.bench.history [NAME ...]

A judge grants every waiver, so a refusal is the gate's own. Exits 1 if there is one.
It downloads the releases and their test runners with pip and npm.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import attrs

from tests.engine.waivers.kit import judged
from tests.support.missions import PYTEST, Project

PYTHON_TOOLS = ["pytest==8.4.1", "freezegun==1.5.2"]
NODE_TOOLS = ["tape@5.9.0", "mocha@10.8.2"]
PYTEST_ON_SRC = f"PYTHONPATH=src {PYTEST}"
TAPE = "tape 'test/*.js'"


@attrs.frozen
class Package:
    registry: str
    name: str
    releases: str  # consecutive, and each with its tests in its archive
    check: str


PACKAGES = [
    Package("pypi", "cachetools", "5.5.1 5.5.2 6.0.0 6.1.0", PYTEST_ON_SRC),
    Package("pypi", "itsdangerous", "2.1.0 2.1.1 2.1.2 2.2.0", PYTEST_ON_SRC),
    Package("pypi", "sqlparse", "0.5.0 0.5.1 0.5.2 0.5.3", PYTEST),
    Package("pypi", "humanize", "4.11.0 4.12.0 4.12.1 4.12.2", PYTEST_ON_SRC),
    Package("npm", "minimist", "1.2.5 1.2.6 1.2.7 1.2.8", TAPE),
    Package("npm", "shell-quote", "1.7.3 1.7.4 1.8.0 1.8.1", TAPE),
    Package("npm", "json-schema-traverse", "0.4.0 0.4.1 0.5.0 1.0.0", "mocha spec/*.spec.js"),
]


@attrs.frozen
class Result:
    title: str
    status: str
    waivers: list = attrs.Factory(list)
    reason: str = ""

    @property
    def row(self):
        fates = Counter(waiver.get("new_test") or waiver["kind"] for waiver in self.waivers)
        waivers = ", ".join(f"{count} {fate}" for fate, count in fates.items())
        return f"| {self.title} | {self.status} | {waivers} | {self.reason[:150]} |"


def call(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, argv))}` failed:\n{done.stderr}")


def install_tools(folder, registries):
    if "pypi" in registries:
        call(sys.executable, "-m", "venv", folder / "venv")
        call(folder / "venv/bin/pip", "install", *PYTHON_TOOLS)
    if "npm" in registries:
        call("npm", "install", "--prefix", folder, "--no-audit", "--ignore-scripts", *NODE_TOOLS)


def download(package, release, tools):
    """Return the folder of the unpacked release."""
    folder = tools / f"{package.name}-{release}"
    folder.mkdir()
    if package.registry == "pypi":
        source = ["--no-deps", "--no-binary", package.name, f"{package.name}=={release}"]
        call(tools / "venv/bin/pip", "download", *source, cwd=folder)
    else:
        call("npm", "pack", f"{package.name}@{release}", cwd=folder)
    (archive,) = folder.iterdir()
    with tarfile.open(archive) as opened:
        opened.extractall(folder / "unpacked", filter="data")
    (top,) = (folder / "unpacked").iterdir()
    return top


def commit_as_is(project, tree):
    project.git("rm", "-rq", "--ignore-unmatch", ".")
    # Archives give their files one fixed time, by which git would take an edit for no change.
    shutil.copytree(tree, project.path, dirs_exist_ok=True, copy_function=shutil.copy)
    project.git("add", "--all", "--force")
    project.git("commit", "-qm", "A release")


def passes_in_a_shell(project, check):
    copy = shutil.copytree(project.path, project.root / "plain", symlinks=True)
    done = subprocess.run(check, shell=True, cwd=copy, env=project.env, capture_output=True)
    return done.returncode == 0


def replay(package, title, trees, tools):
    project = Project(Path(tempfile.mkdtemp(dir=tools)), files={})
    for tree in trees:
        commit_as_is(project, tree)
    if package.registry == "npm":
        (project.path / ".git/info/exclude").write_text("node_modules\n")
        (project.path / "node_modules").symlink_to(tools / "node_modules")
    programs = tools / ("node_modules/.bin" if package.registry == "npm" else "venv/bin")
    project.env["PATH"] = f"{programs}{os.pathsep}{project.env['PATH']}"
    if not passes_in_a_shell(project, package.check):
        return Result(title, "left out", reason="its check fails in a plain shell")

    mission = project.mission(goal=f"Release {title}.", **judged(checks=[package.check]))
    ran = project.engine("review", mission, "--base", "HEAD^", "--out", project.new_out())
    if ran.code == 0:
        return Result(title, "passed", ran.task["waivers"])
    reason = ran.stderr if ran.code == 2 else ran.task["reason"]
    return Result(title, "refused", reason=" ".join(reason.split()))


def replay_all(packages, tools):
    install_tools(tools, {package.registry for package in packages})
    for package in packages:
        trees = {release: download(package, release, tools) for release in package.releases.split()}
        for old, new in itertools.pairwise(trees):
            yield replay(package, f"{package.name} {old} to {new}", [trees[old], trees[new]], tools)


def main():
    by_name = {package.name: package for package in PACKAGES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these of {', '.join(by_name)}")
    names = parser.parse_args().names or by_name
    if unknown := [name for name in names if name not in by_name]:
        parser.error(f"{unknown[0]} is not one of {', '.join(by_name)}")

    results = []
    print("| releases | gate | waivers | reason |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as tools:
        for result in replay_all([by_name[name] for name in names], Path(tools)):
            results.append(result)
            print(result.row, flush=True)

    counts = Counter(result.status for result in results)
    unwaived = sum(result.status == "passed" and not result.waivers for result in results)
    print(
        f"\n{counts['passed']} passed, {unwaived} of them with no waiver. "
        f"{counts['refused']} refused, {counts['left out']} left out."
    )
    sys.exit(1 if counts["refused"] else 0)


if __name__ == "__main__":
    main()
