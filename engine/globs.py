"""The mission file's globs, which are written as in `.gitignore`."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec


class Globs:
    """Matches paths from the repository's top. A folder stands for everything in it.

    A bare name matches at any depth. With `exact_names` it matches at the top alone, which is
    the cautious reading in a list of what is allowed.
    """

    def __init__(self, patterns: Iterable[str], *, exact_names: bool = False) -> None:
        lines = []
        for pattern in patterns:
            if pattern in (".", "./"):
                pattern = "*"
            elif pattern.startswith("./"):
                pattern = pattern[1:]
            elif exact_names and pattern[0] not in "/!" and not set(pattern) & set("*?["):
                pattern = "/" + pattern
            lines.append("\\" + pattern if pattern.startswith("#") else pattern)
        self._spec = GitIgnoreSpec.from_lines(lines)

    def __contains__(self, path: str) -> bool:
        return bool(self._spec.patterns) and self._spec.match_file(path)


def literal(path: str) -> str:
    """The pattern that matches this path alone."""
    return "/" + "".join("\\" + c if c in "\\*?[] " else c for c in path)
