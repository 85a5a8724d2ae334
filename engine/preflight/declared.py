"""The packages that a commit's manifests ask for, to tell them from the project's own modules."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from engine.workspace.store import Entry, Store

_NAME = re.compile(r"\s*(?:- *)?([A-Za-z][\w.-]*)")
_REQUIREMENTS_IN_CODE = re.compile(r"(?i)requi\w*\s*=\s*(\[[^]]*\]|\{[^}]*\})")
_INDENTED_REQUIREMENTS = re.compile(
    r"(?m)^(?:\w*(?:require|dep|test|dev)\w*) *[=:](.*(?:\n[ \t-].*)*)"
)
# Where a module's name is not its package's, with or without "py" or "python".
_PACKAGE_OF_MODULE = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "psycopg2": "psycopg2-binary",
    "rest_framework": "djangorestframework",
    "sklearn": "scikit-learn",
    "xdist": "pytest-xdist",
}
# Modules that many packages share, each of whose names begins with the module's.
_NAMESPACES = ("azure", "google", "opentelemetry", "ruamel", "zope")


async def declared_packages(store: Store, files: Mapping[str, Entry]) -> set[str]:
    manifests = {path: read for path in files if (read := _reader_of(path))}
    contents = await store.read_all([files[path] for path in manifests])
    names: set[str] = set()
    for read, content in zip(manifests.values(), contents, strict=True):
        with suppress(ValueError, RecursionError):  # A broken manifest declares nothing.
            names.update(read(content.decode("utf-8-sig", errors="replace")))
    return {_plain(name) for name in names}


def is_declared(module: str, packages: set[str]) -> bool:
    if module.partition(".")[0] in _NAMESPACES:
        return any(package.startswith(_plain(module)) for package in packages)
    names = {module, _PACKAGE_OF_MODULE.get(module.lower(), module)}
    return any(_plain(name) in packages for name in names)


def _plain(name: str) -> str:
    return re.sub(r"^py(?:thon)?|py(?:thon)?$", "", re.sub(r"[-_.]", "", name.lower())) or name


def _in_tables(data: Any, *, is_listed: bool = False) -> Iterator[str]:
    """Yield the names under each key that speaks of dependencies, as strings or as keys."""
    if isinstance(data, list) and is_listed:
        yield from _first_words([item for item in data if isinstance(item, str)])
    elif isinstance(data, Mapping):
        for key, value in data.items():
            if is_listed and not isinstance(value, list):
                yield key
            yield from _in_tables(value, is_listed=is_listed or "dependenc" in key.lower())


def _in_pipfile(text: str) -> Iterator[str]:
    tables = tomllib.loads(text)
    for name in ("packages", "dev-packages"):
        yield from _in_tables(tables.get(name), is_listed=True)


def _in_setup_py(text: str) -> Iterator[str]:
    for listed in _REQUIREMENTS_IN_CODE.findall(text):
        yield from _first_words(re.findall(r"""["']([^"'\n]+)["']""", listed))


def _in_indented_lines(text: str) -> Iterator[str]:
    """Read the lines that are indented under a key such as `install_requires`."""
    for listed in _INDENTED_REQUIREMENTS.findall(text.replace("\r", "")):
        yield from _first_words(listed.splitlines())


def _first_words(lines: list[str]) -> Iterator[str]:
    return (found[1] for line in lines if (found := _NAME.match(line)))


_READERS: dict[str, Callable[[str], Iterator[str]]] = {
    r"pyproject\.toml": lambda text: _in_tables(tomllib.loads(text)),
    r"package\.json": lambda text: _in_tables(json.loads(text)),
    r"Pipfile": _in_pipfile,
    r"setup\.py": _in_setup_py,
    r"setup\.cfg|tox\.ini|environment\.ya?ml": _in_indented_lines,
    r"[^/]*requirements[^/]*(?:/[^/]+)?\.(?:txt|in)": lambda text: _first_words(text.splitlines()),
}


def _reader_of(path: str) -> Callable[[str], Iterator[str]] | None:
    found = (read for name, read in _READERS.items() if re.search(rf"(?:^|/)(?:{name})$", path))
    return next(found, None)
