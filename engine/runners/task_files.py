"""The files that a program takes its tasks from, though its command does not name them."""

import posixpath

_BY_PROGRAM: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("make", "gmake", "MAKE"), ("GNUmakefile", "makefile", "Makefile")),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json", ".npmrc")),
    **dict.fromkeys(("invoke", "inv"), ("tasks.py",)),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml"),
    "pre-commit": (".pre-commit-config.yaml",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    "doit": ("dodo.py",),
    "rake": ("Rakefile",),
    "mage": ("magefile.go",),
    "gulp": ("gulpfile.js",),
    "grunt": ("Gruntfile.js",),
}


def task_files(program: str) -> tuple[str, ...]:
    """Return their names. `MAKE` is how a Makefile calls `make`."""
    return _BY_PROGRAM.get(posixpath.basename(program), ())
