"""What a source file imports, and the files and folders that it names, in any language."""

import posixpath
import re
from collections.abc import Iterable

import attrs

from engine import runners

_LITERAL = re.compile(r"""(["'`])([^"'`\n]{1,200})\1|//go:embed (.*)""")
_IMPORT = re.compile(
    r"""^[ \t]*(?:from[ ]([\w.]+)[ ]import[ ](\([^()]*\)|.*)
                | (?:import|(?:pub[ ])?mod|use|source|\.)[ ]([^'"\n]+)$)
      | (?:\bfrom|\brequire(?:_relative)?|\bimport|\binclude|\bsource)[ (]+['"]([^'"\n]+)
      | ^\t(?:\w+[ ])?"([\w.-]+/[^"\n]+)"$""",
    re.MULTILINE | re.VERBOSE,
)
_ABOUT_PATHS = re.compile(r"""(?i)path|dir|glob|join|walk|files|resource|embed|/ *f?["']""")
_PLACEHOLDER = re.compile(r"[*{$%]")
_LONGEST_LINE = 1000  # Longer ones are minified code, or data.


@attrs.frozen
class Mentions:
    modules: set[str] = attrs.Factory(set)  # each part of each import
    paths: set[str] = attrs.Factory(set)  # quoted words, whatever they stand for
    files: set[str] = attrs.Factory(set)  # the last parts of those
    folders: set[str] = attrs.Factory(set)  # the last fixed part of what is used as a path

    def add(self, text: str) -> None:
        for found in _IMPORT.finditer(text):
            self.modules.update(re.findall(r"[\w-]+", " ".join(filter(None, found.groups()))))
        for line in text.splitlines():
            if len(line) <= _LONGEST_LINE and not line.lstrip().startswith(("# ", "// ", "* ")):
                self._add_literals(line)

    def add_unquoted(self, text: str) -> None:
        """Take in the names of files in shell text, which needs no quotes."""
        self.files.update(re.findall(r"[\w.-]+", re.sub(r"(?m)^[ \t]*#.*", "", text)))

    def _add_literals(self, line: str) -> None:
        for found in _LITERAL.finditer(line):
            for word in (found[2] or found[3] or "").split():
                parts = word.strip("/").split("/")
                fixed = [part for part in parts if not _PLACEHOLDER.search(part)]
                self.paths.add(word)
                self.files.add(parts[-1])
                if fixed and ("/" in word or _ABOUT_PATHS.search(line)):
                    self.folders.add(fixed[-1])

    def imports(self, path: str) -> bool:
        is_go = path.endswith(".go")  # which imports folders
        name = posixpath.basename(posixpath.dirname(path)) if is_go else runners.module_name(path)
        return name in self.modules

    def names(self, path: str) -> bool:
        name = posixpath.basename(path)
        short = name.removesuffix(".json")  # as Node may import it
        return name in self.files or (short in self.modules and short in self.folders)

    def names_folder(self, folder: str) -> bool:
        return bool(folder) and posixpath.basename(folder) in self.folders


def mentions_in(texts: Iterable[str]) -> Mentions:
    mentions = Mentions()
    for text in texts:
        mentions.add(text)
    return mentions
