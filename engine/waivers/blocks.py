"""Finds each test's text in a file of any language, by its heading and its indentation."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs

Names = tuple[str, ...]  # of a block, after those of the classes or groups around it

_DECLARATION = re.compile(
    r"(?:(?:pub(?:\(\w+\))?|public|export|async|static) )*"
    r"(?:def|class|func|fn|fun|mod|void|function) (?:\([^)]*\) )?(?P<name>\w+)"
)
_TITLE = re.compile(
    r"(?:await |\w+\.)?(?P<callee>[xf]?(?:describe|context|suite|it|specify)|@?test|tape)"
    r"(?:\.\w+)*(?:\(\s*| )(?P<quote>['\"`])(?P<title>(?:\\.|[^\\\n])*?)(?P=quote)"
)
_BASES = re.compile(r"^class \w+\(([^()]*)\)", re.M)
_GROUPS = ("describe", "context", "suite")
_TEST_NAME = re.compile(r"test|Test|Example|Fuzz")
_TEST_MARK = re.compile(r"#\[(?:\w+::)*test\b|@Test\b")
_ONE_LINE_STRING = r"""  "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'  """
_PYTHON_TEXT = re.compile(
    rf"""\"\"\".*?\"\"\" | '''.*?''' | \#[^\n]* | {_ONE_LINE_STRING}""", re.S | re.X
)
_OTHER_TEXT = re.compile(
    rf"""`[^`]*` | r\#+".*?"\#+ | /\*.*?\*/ | //[^\n]* | {_ONE_LINE_STRING}""", re.S | re.X
)


@attrs.frozen
class Block:
    text: str
    is_test: bool


@attrs.frozen
class _Heading:
    names: Names
    indent: int
    first_line: int  # of its decorators or attributes, if it has any
    is_test: bool


def blocks_in(path: str, source: str) -> dict[Names, Block]:
    """Return the file's functions, classes and titled tests. Namesakes make one block."""
    lines = source.split("\n")
    texts: dict[Names, list[str]] = defaultdict(list)
    tests = set()
    for heading, last_line in _extents(lines, _code_lines(path, source)):
        texts[heading.names].append("\n".join(lines[heading.first_line : last_line + 1]))
        if heading.is_test:
            tests.add(heading.names)
    return {names: Block("\n".join(parts), names in tests) for names, parts in texts.items()}


def block_of(test_id: str, blocks: Mapping[Names, Block]) -> Names | None:
    """Return the names of the block that holds a reported test, which may be one of its cases."""
    readings = list(_readings(test_id))
    candidates = itertools.chain(readings, _inherited(readings, blocks))
    return next((names for names in candidates if names in blocks), None)


def _inherited(readings: Sequence[Names], blocks: Mapping[Names, Block]) -> Iterator[Names]:
    """Yield the names that a Python method would have in each base of its class."""
    for names in readings:
        owner = blocks.get(names[:-1])
        if owner and (bases := _BASES.search(owner.text)):
            yield from ((base.strip(), names[-1]) for base in bases[1].split(","))


def _readings(test_id: str) -> Iterator[Names]:
    """Yield the names that an id may stand for, the most exact first."""
    name = test_id.partition("::")[2] or test_id
    for title in (name, re.sub(r" #\d+$", "", name)):
        parts = title.split(" > ")
        # The last title may hold ` > ` itself.
        for joined_from in reversed(range(len(parts))):
            yield from _endings([*parts[:joined_from], " > ".join(parts[joined_from:])])
    # pytest adds `[case]` to a function's name, Go `/case`, and unittest ` (case)`.
    yield from _endings(re.split(r"::|\.", re.split(r"[\[/]| \(", name)[0]))


def _endings(parts: Sequence[str]) -> Iterator[Names]:
    """An id may begin with what no heading shows, such as a project or a module."""
    return (tuple(parts[start:]) for start in range(len(parts)))


def _code_lines(path: str, source: str) -> list[bool]:
    """Return for each line whether it starts outside every string and comment."""
    pattern = _PYTHON_TEXT if path.endswith(".py") else _OTHER_TEXT
    marked = pattern.sub(lambda text: text[0].replace("\n", "\n\0"), source)
    return [not line.startswith("\0") for line in marked.split("\n")]


def _extents(lines: Sequence[str], is_code: Sequence[bool]) -> Iterator[tuple[_Heading, int]]:
    """Yield each heading with its block's last line: all that is deeper, and what closes it."""
    open_headings: list[_Heading] = []
    marks_from: tuple[int, int] | None = None  # the line and indent of pending decorators
    last_line = 0
    for number, line in enumerate(lines):
        text = line.strip()
        is_comment = text.startswith(("//", "# ", "/*"))
        if not text or (is_comment and is_code[number]):
            continue
        if is_code[number] and text[0] not in ")]}{":
            indent = len(line) - len(line.lstrip())
            while open_headings and open_headings[-1].indent >= indent:
                yield open_headings.pop(), last_line
            is_within_marks = marks_from is not None and indent > marks_from[1]
            first_line = marks_from[0] if marks_from else number
            if is_within_marks:
                pass
            elif found := _name_at(lines, number, first_line):
                outer = open_headings[-1].names if open_headings else ()
                open_headings.append(_Heading((*outer, found[0]), indent, first_line, found[1]))
                marks_from = None
            else:
                marks_from = (first_line, indent) if text.startswith(("@", "#[")) else None
        last_line = number
    while open_headings:
        yield open_headings.pop(), last_line


def _name_at(lines: Sequence[str], number: int, first_line: int) -> tuple[str, bool] | None:
    """Return the name that a line declares, and whether it is a test's."""
    text = "\n".join(lines[number : number + 2]).lstrip()  # a formatter may move a title down
    if titled := _TITLE.match(text):
        return re.sub(r"\\(.)", r"\1", titled["title"]), not titled["callee"].endswith(_GROUPS)
    if declared := _DECLARATION.match(text):
        is_marked = any(_TEST_MARK.search(line) for line in lines[first_line:number])
        is_group = re.search(r"\b(?:class|mod) ", declared[0])
        is_named_so = _TEST_NAME.match(declared["name"]) and not is_group
        return declared["name"], bool(is_marked or is_named_so)
    return None
