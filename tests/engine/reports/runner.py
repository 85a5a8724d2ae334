"""Runs the steps of action.yml as GitHub's runner would. Other actions are stood in for."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


class Job:
    """`context` holds the values of expressions, by their dotted names."""

    def __init__(self, workspace, env, artifacts, context, install=False):
        self.workspace, self.artifacts, self.install = workspace, artifacts, install
        self.temp = Path(env["RUNNER_TEMP"])
        self.env = env | {"GITHUB_ACTION_PATH": str(ROOT), "GITHUB_ACTIONS": "true"}
        self.context, self.code, self.log = dict(context), 0, ""

    def __repr__(self):
        return f"exit {self.code}\n{self.log}"

    def run(self, inputs):
        assert set(inputs) <= set(ACTION["inputs"])
        for name, about in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self._fill(about["default"]))
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "always() && success()")
            if self._value(condition) and ("always()" in condition or not self.code):
                outputs = self._use(step) if "uses" in step else self._run(step)
                self.context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs}
        self.outputs = {name: self._fill(o["value"]) for name, o in ACTION["outputs"].items()}
        return self

    def _run(self, step):
        if step.get("id") == "install" and not self.install:
            shutil.rmtree(scratch := self.temp / "engine", ignore_errors=True)
            scratch.mkdir()
            (scratch / "venv").symlink_to(sys.prefix)
            return [("scratch", str(scratch)), ("folder", str(scratch / "run"))]
        (outputs := self.temp / "outputs").write_text("")
        own = {name: self._fill(value) for name, value in step["env"].items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", self._fill(step["run"])],
            cwd=self.workspace,
            env=self.env | own | {"GITHUB_OUTPUT": str(outputs)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.code, self.log = self.code or done.returncode, self.log + done.stdout
        return [line.split("=", 1) for line in outputs.read_text().splitlines()]

    def _use(self, step):
        given = {name: self._fill(str(value)) for name, value in step["with"].items()}
        if "setup-python" in step["uses"]:
            return [("python-path", sys.executable)]
        folder = Path(given["path"])
        artifact = self.artifacts / given.get("run-id", self.context["github.run_id"])
        if "download-artifact" in step["uses"]:
            shutil.copytree(artifact / given["name"], folder)
        elif folder.exists():  # an artifact has neither hidden files nor modes
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(folder, artifact / given["name"], False, hidden, shutil.copyfile)
        return []

    def _fill(self, text):
        return _EXPRESSION.sub(lambda found: self._value(found[1]), text)

    def _value(self, expression):
        python = re.sub(r"\b(inputs|steps|github)\.[\w.-]+", r"get('\g<0>', '')", expression)
        python = python.replace("&&", "and").replace("||", "or")
        names = {"get": self.context.get, "always": lambda: True, "success": lambda: not self.code}
        return eval(python, names)
