"""What the programs that a command starts are known to do. Any other one may run tests."""

import re

# They run no code of the project and have no settings in it.
PLAIN = frozenset(
    """: [ [[ ] ]] { } awk basename break case cat cd chmod cmp comm continue cp cut date declare
    diff dirname done echo egrep esac exit export false fgrep fi find for function git grep head jq
    ln local ls mkdir mktemp mv popd printf pushd pwd read readlink readonly realpath return rm
    rmdir sed seq set shift shopt sleep sort stat tail tee test touch tr trap true type umask uname
    uniq unset wait wc which""".split()  # noqa: SIM905
)
COMPARING = frozenset({"diff", "cmp", "comm"})
JUDGING = COMPARING | {"test", "[", "[[", "grep", "egrep", "fgrep"}
SHOWING = frozenset({"tee", "cat", "tail", "head"})
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", ".", "source"})

INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|lua")

# They read the code, tests and all, and run none of it.
LINTER = re.compile(
    r"[\w-]*(?:lint|fmt)(?:-?cli2?|-\w+)?|[\w-]*-format|ruff|flake8|pyflakes|py(?:code|doc)style"
    r"|black|isort|yapf|mypy|(?:based)?pyright|pyre|pyrefly|pytype|ty|bandit|vulture|codespell"
    r"|typos|(?:vue-)?tsc|prettier|biome|xo|standard|jshint|knip|clippy|vet|staticcheck|revive"
    r"|shellcheck|cppcheck|rubocop|phpstan|phpcs|psalm|semgrep|rg|py_compile|compileall"
)

# `cargo clippy` and `go vet` go by their second word.
WITH_SUBCOMMANDS = frozenset({"cargo", "go", "deno", "dotnet", "dart"})
ONLY_COMPILING = frozenset({"check", "build", "doc", "format", "analyze"})

COVERAGE = re.compile(r"--cov\b|\bcoverage\b|-cover|\b(?:nyc|c8|tap|tarpaulin|llvm-cov|k?gcovr?)\b")
