"""What a path's name alone suggests."""

from engine import runners
from engine.runners.runner import PathPatterns


def _word(words: str) -> str:
    """Return a pattern for a file's name that has one of these words in it."""
    return rf"(?:[^/]*[._-])?(?i:{words})(?:[._\d-][^/]*)?"


_MORE_CODE = PathPatterns(
    r"[^/]*\.(?:c|cc|cpp|cxx|h|hpp|cs|fs|swift|m|scala|groovy|clj|ex|erl|hs|ml|lua|pl|pm|t|r|R|jl"
    r"|dart|zig|nim|vue|svelte|astro|pyi|pyx|zsh|fish|ps1|tcl|awk|el|vim"
    r"|sed|jq|mk|cmake|f|f90|s|asm|v|sv|vhd|sol|y|l|elm|lisp|scm|rkt|coffee|cr|d|pas|nix|gleam)"
)

DOCUMENTS = PathPatterns(r"[^/]*\.(?:mdx?|rst|adoc|html?|s?css|less)", r"README[^/]*")

# These stay the product's even where only a test names them.
PRODUCT = PathPatterns(
    r"[^/]*\.(?:sql|proto|graphql|tf|j2|jinja2?|tmpl|hbs|ejs)",
    r"(?:CHANGE|HISTORY|NEWS|LICEN[CS]E|AUTHORS|VERSION|Dockerfile)[^/]*",
    r"(?:templates|static|public)/.+",
)

DEPENDENCIES = PathPatterns(
    r"[^/]*[.-]lock(?:b|file|\.\w+)?",
    r"[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in)",
    r"requirements/[^/]*\.(?:txt|in)",
    r"go\.(?:mod|sum|work|work\.sum)|npm-shrinkwrap\.json|pnpm-workspace\.yaml|Pipfile|Gemfile",
    r"(?:pom\.xml|MANIFEST\.in|environment\.ya?ml|rust-toolchain(?:\.toml)?)",
    r"\.(?:[\w-]+-versions?|nvmrc|npmrc|gitmodules|npmignore|pnp\.[^/]*|(?:yarn|mvn/wrapper)/.+)",
)

CI = PathPatterns(
    r"/\.(?:github|gitlab|circleci|buildkite|woodpecker|forgejo|gitea)/.+",
    r"/\.(?:gitlab-ci|travis|drone|cirrus|appveyor)\.ya?ml",
)

EXPECTED = PathPatterns(
    _word("expect(?:ed|ations?)?|golden|gold|want(?:ed)?|approved|snap|ambr"),
    r"_*(?:expected|goldens?)(?:[_-]\w+)?/.+",
)

BARS = PathPatterns(
    _word("limits?|thresholds?|budget|baseline|max(?:imum)?|min(?:imum)?|(?:allow|deny)list"),
    _word("required|forbidden|banned|allowed"),
)

FIXTURES = PathPatterns(
    r"(?:[\w-]*[_-])?(?:fixtures?|snapshots?|baselines?|cassettes)_*/.+",
    r"test[_-]?(?:data|cases|files|vectors|resources)/.+",
    r"[^/]*\.(?:test|spec)\.[^/]*",
)

TEST_HELPERS = PathPatterns(r"_?test(?:ing)?[_-]?(?i:utils?|helpers?|support|lib)(?:\.\w+|/.+)")
STAND_INS = PathPatterns(
    r"(?:oracle|reference|naive|brute_?force|mocks?|fakes?|factories)(?:\.\w+|/.+)"
)

TEST_FOLDERS = PathPatterns(
    r"(?:x?t|specs?|qa|e2e|checks?|testing|(?:test)?suite|acceptance|integration|regress(?:ion)?"
    r"|smoke|cases|[\w-]+[_-]tests?|tests?[_-][\w-]+)/.+"
)

CHECKING = PathPatterns(
    _word(r"(?:run|self|unit|type)?(?:tests?|checks?)|spec|lint|verify|validate|ci|qa|smoke|grade")
)

FILTERS = PathPatterns(_word(r"normali[sz]er?|scrub(?:ber)?|saniti[sz]er?|redact"))

# In a folder of tests, such a script starts the others.
DRIVER = PathPatterns(_word("run|runner|all|lint"), r"(?:check|verify)\.\w+")

TOOLING = PathPatterns(r"/(?:(?!src/|lib/)[^/]+/){0,2}(?:scripts?|ci|hack|\.[^/]+)/.+", "/tools/.+")

# Code that comes with the program, and is no part of it.
BESIDE_THE_PROGRAM = PathPatterns(
    r"(?:examples?|bench(?:es|marks?)?|docs?|fuzz)/.+", _word("bench(?:mark)?")
)

PROGRAM = PathPatterns(
    r"(?:src|lib|examples?)/.+",
    r"(?:app|main|__main__|cli|index|server|manage|setup|build)\.\w+",
)


def is_code(path: str) -> bool:
    return runners.is_code(path) or path in _MORE_CODE


def has_no_suffix(path: str) -> bool:
    return "." not in path.rpartition("/")[2]
