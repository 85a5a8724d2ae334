"""Whole files that steer a check's tools, and new modules that would stand in for one."""

import functools
import posixpath
import re
import sys

import attrs

from engine import runners
from engine.runners.runner import PathPatterns
from engine.waivers.definition import manifests, names, programs
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.sources import Sources
from engine.waivers.definition.tree import Tree, joined

_HIDDEN = PathPatterns(r"\.[^/]+(?:/.+)?")
# Many tools read these without being named in the command.
_SHARED = PathPatterns(
    r"[jt]sconfig(?:[.-][^/]*)?\.json",
    r"(?:babel|vite)\.config\.\w+",
    r"[^/]*\.tsbuildinfo",
    r"mise(?:/config|/conf\.d/[^/]+)?(?:\.\w+)?\.toml",
)
_FOR_TEST_RUNS = PathPatterns(r"(?:settings|config)[/_.](?:ci|test|testing)\.\w+")
_LOADED_BY_LINTERS = {"astroid", "isort", "mccabe", "pathspec", "pycodestyle", "pyflakes"}
_AFTER_A_TOOL = r"(?:rc|config)?(?:[._-][^/]*)?"
_SETTINGS_AS_CODE = re.compile(r"[.-](?:config|conf|setup)\.|rc\.")
_RELATIVE_IMPORT = re.compile(r"""(?:from |require\()['"](\.[^'"]+)""")
_LEADS_TO_SETTINGS = re.compile(
    r"""(?:extends?|inherit_from|setup_?files\w*|global_?setup|baseline|require|plugins)['"]?\s*[:=]"""
    r"\s*(\[[^\]]*\]|(?:\s*- .*)+|.*)",
    re.IGNORECASE,
)


@attrs.frozen(slots=False)
class Settings:
    tree: Tree
    reach: Reach
    sources: Sources
    missing_modules: bool  # the base's run may have stopped for want of one

    def has(self, path: str) -> bool:
        if path in self.tree.added and self._stands_in(path):
            return True
        aliases = [alias for _, alias in self.tree.aliases(path)]
        if any(map(runners.is_runner_config, aliases)):
            return True
        return any(map(self._steers, [path, *aliases])) or self._is_extended(path)

    def _steers(self, path: str) -> bool:
        if path in self.reach.settings:
            return not names.is_code(path) or not self.sources.program_loads(path)
        if path in names.CI:
            return path in self.reach.named - self.reach.subjects
        if path in names.FIXTURES and not self.reach.lints:
            return False
        if path in _SHARED or (path in _FOR_TEST_RUNS and self.reach.runs_code):
            return True
        if posixpath.basename(path) == "py.typed":  # Without it, a package's types are not read.
            return self.reach.lints and path not in self.tree.added
        if self._is_named_after_a_tool(path):
            return self._is_a_linters(path) or not self.sources.program_loads(path)
        if path not in _HIDDEN or path in self.reach.subjects:
            return False
        return self.reach.lints or not self.sources.program.mentions.names(path)

    def _is_named_after_a_tool(self, path: str) -> bool:
        name = posixpath.basename(path).lstrip(".")
        is_source = names.is_code(path) and not _SETTINGS_AS_CODE.search(name)
        if is_source or path in names.DOCUMENTS:
            return False
        if path in self.reach.subjects:
            return self._is_a_linters(path)
        if names.has_no_suffix(path) and not name.endswith("rc"):
            return False
        is_at_a_top = posixpath.dirname(path) in self.reach.folders
        if programs.LINTER.fullmatch(_tool_in(name)) and (is_at_a_top or self.reach.lints):
            return is_at_a_top or not self.sources.program_loads(path)
        tools = self.reach.tools - programs.WITH_SUBCOMMANDS - {"test", "run"}
        tools = {tool for tool in tools if not programs.INTERPRETER.fullmatch(tool)}
        return any(re.fullmatch(re.escape(tool) + _AFTER_A_TOOL, name) for tool in tools)

    def _is_a_linters(self, path: str) -> bool:
        tool = _tool_in(posixpath.basename(path).lstrip("."))
        return tool in self.reach.tools and programs.LINTER.fullmatch(tool) is not None

    def _stands_in(self, path: str) -> bool:
        """Return whether a shell, Python or a type checker would take a new file for another."""
        name = posixpath.basename(path)
        if name.startswith("-"):  # A glob would pass it on as an option.
            return True
        if name in self.reach.on_path:  # Any other name may be the program's.
            is_known = programs.LINTER.fullmatch(name) or programs.INTERPRETER.fullmatch(name)
            return name in programs.PLAIN or is_known is not None
        if path.endswith(".pyi"):
            module = path.removesuffix(".pyi").removesuffix("/__init__")
            hidden = (f"{module}.py", f"{module}/__init__.py")
            return self.reach.lints and any(map(self.tree.has, hidden))
        if path.endswith(".d.ts"):
            return any(tool.endswith("tsc") for tool in self.reach.tools)
        for folder in self.reach.folders:
            if posixpath.join(folder, "__init__.py") in self.tree.files and folder:
                continue
            below = path.removeprefix(f"{folder}/") if folder else path
            found = re.fullmatch(r"(\w+)(?:/__init__|/__main__)?\.py", below)
            is_new = found and joined(folder, found[1]) not in self.tree.folders
            if found and (is_new or found[1] in self.reach.modules) and self._is_taken(found[1]):
                return True
        return False

    def _is_taken(self, module: str) -> bool:
        if module in sys.stdlib_module_names:
            return True
        if module in self.reach.modules and not self.missing_modules:
            return True
        if self.reach.lints and module in _LOADED_BY_LINTERS:
            return True
        linters = filter(programs.LINTER.fullmatch, self.reach.tools)
        return module.partition("_")[0] in {*linters, *(self.reach.modules & {"coverage"})}

    def _is_extended(self, path: str) -> bool:
        """Return whether other settings take this file in."""
        if path not in self._extended:
            return False
        if not names.is_code(path):
            return True
        # A linter's plugin may use itself on its own code.
        if path in names.PROGRAM and "setup" not in path:
            return False
        return not (self.sources.program_loads(path) or self.sources.tests.mentions.imports(path))

    @functools.cached_property
    def _extended(self) -> set[str]:
        at_a_top = (p for p in self.tree.files if posixpath.dirname(p) in self.reach.folders)
        waiting = [path for path in at_a_top if self._may_extend(path)]
        found: set[str] = set()
        while waiting:
            batch, waiting = waiting, []
            for path, text in self.tree.texts(batch):
                named = self._taken_in_by(path, text) - found
                found |= named
                waiting += named
        return found

    def _may_extend(self, path: str) -> bool:
        name = posixpath.basename(path)
        is_known = runners.is_runner_config(path) or manifests.is_manifest(path) or path in _SHARED
        return is_known or name.startswith(".") or self._is_a_linters(path)

    def _taken_in_by(self, path: str, text: str) -> set[str]:
        # A package's `exports` has a key `require` too.
        text = re.sub(r'"require"\s*:\s*"', "", text) if path.endswith("package.json") else text
        values = " ".join(_LEADS_TO_SETTINGS.findall(text)).replace("<rootDir>", ".")
        if ".config." in path:
            values += " ".join(["", *_RELATIVE_IMPORT.findall(text)])
        folder = posixpath.dirname(path)
        words = re.findall(r"[\w./-]+", values)
        endings = ("", ".json", ".js", ".ts")
        paths = {joined(folder, word + ending) for word in words for ending in endings}
        return {each for each in paths if each in self.tree.files}


def _tool_in(name: str) -> str:
    return re.sub(r"(?:rc|config)$", "", re.split(r"[._-]", name)[0])
