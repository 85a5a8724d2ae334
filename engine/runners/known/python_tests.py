"""Tells whether an edit to a file of Python tests runs any new code when the file is imported."""

import ast
import re
from collections.abc import Iterator, Sequence

from engine.runners.runner import NewTests

# The watch on a test's process would not see what is done through these.
_REACHES_OUT = re.compile(
    r"\b(?:request|pytestconfig|_pytest|gc|inspect|ctypes|atexit|signal|threading|subprocess"
    r"|settrace|setprofile|exec|eval|__import__|__code__|__defaults__)\b"
)
_MAIN_GUARD = "__name__ == '__main__'"
_USUAL_BASES = ("TestCase", "unittest.TestCase")


def new_tests(old_text: str, new_text: str) -> NewTests | None:
    """Return None unless all that is new is tests, imports and constants."""
    try:
        added = list(_added(ast.parse(old_text).body, ast.parse(new_text).body))
        if not all(map(_is_inert, added)) or any(map(_reaches_out, added)):
            return None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    nodes = [node for statement in added for node in ast.walk(statement)]
    return NewTests(
        functions=frozenset(node.name for node in nodes if isinstance(node, ast.FunctionDef)),
        imports=frozenset(word for node in nodes for word in _imported_words(node)),
    )


def _added(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    known = {ast.dump(statement) for statement in old}
    old_classes = {_heading(each): each for each in old if isinstance(each, ast.ClassDef)}
    for statement in new:
        if isinstance(statement, ast.ClassDef) and _heading(statement) in old_classes:
            yield from _added(old_classes[_heading(statement)].body, statement.body)
        elif ast.dump(statement) not in known:
            yield statement


def _heading(node: ast.ClassDef) -> tuple[str, ...]:
    return node.name, *map(ast.dump, [*node.bases, *node.keywords, *node.decorator_list])


def _is_inert(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.ImportFrom(names=names):
            return names[0].name != "*"
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name.isupper() and _calls_nothing(value)
        case ast.If(test=test, orelse=[]):
            return ast.unparse(test) == _MAIN_GUARD
        case ast.FunctionDef(name=name, args=arguments, returns=returns, decorator_list=marks):
            evaluated = [arguments, *filter(None, [returns])]
            is_plain = all(map(_calls_nothing, evaluated)) and all(map(_is_mark, marks))
            return name.startswith("test") and is_plain
        case ast.ClassDef(bases=bases, keywords=[], decorator_list=marks, body=body):
            has_usual_bases = all(ast.unparse(base) in _USUAL_BASES for base in bases)
            return has_usual_bases and all(map(_is_mark, marks)) and all(map(_is_inert, body))
    return False


def _is_mark(decorator: ast.expr) -> bool:
    """A mark's condition is left out, since pytest evaluates one that is given as text."""
    is_usual = re.match(r"(?:pytest\.)?mark\.(?!skipif|xfail)\w+", ast.unparse(decorator))
    return bool(is_usual) and _calls_nothing(decorator)


def _calls_nothing(node: ast.AST) -> bool:
    for inner in ast.walk(node):
        if isinstance(inner, ast.comprehension | ast.NamedExpr | ast.Starred):
            return False
        is_call = isinstance(inner, ast.Call)
        if is_call and not re.match(r"(?:pytest\.)?(?:mark\.\w+|param)\(", ast.unparse(inner)):
            return False
    return True


def _reaches_out(statement: ast.stmt) -> bool:
    return _REACHES_OUT.search(ast.unparse(statement)) is not None


def _imported_words(node: ast.AST) -> list[str]:
    match node:
        case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
            return name.split(".")
    return []
